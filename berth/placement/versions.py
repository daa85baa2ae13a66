"""Which release of kube-scheduler to follow."""

from berth.model import server
from berth.model.kinds import SERVER
from berth.placement.snapshot import Snapshot

_ASSUMED = 34


def is_at_least(snapshot: Snapshot, minor: int) -> bool:
    """Whether the API server is of Kubernetes 1.`minor` or later. An unknown one counts as 1.34."""
    version = snapshot.objects(SERVER).get(server.KEY)
    return (version.minor if version else _ASSUMED) >= minor


def is_known_before(snapshot: Snapshot, minor: int) -> bool:
    """For a filter, which must apply if in doubt."""
    return server.KEY in snapshot.objects(SERVER) and not is_at_least(snapshot, minor)
