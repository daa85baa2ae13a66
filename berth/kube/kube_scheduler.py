"""kube-scheduler's own Lease, which tells whether it is placing the pods of `default-scheduler`."""

from datetime import datetime
from typing import NamedTuple

from berth.kube.api import Api
from berth.kube.leases import LEASES
from berth.scheduler_config import DEFAULT_SCHEDULER
from berth.settings import Settings

NAMESPACE, NAME = "kube-system", "kube-scheduler"
TITLE = f"the Lease {NAMESPACE}/{NAME}"
_USUAL_DURATION = 15


class Leadership(NamedTuple):
    version: str
    holder: str
    """Empty once it is released."""
    duration: int
    renewed: float
    """By the holder's clock."""


def is_guarded(settings: Settings) -> bool:
    """Whether Berth serves `default-scheduler` only while kube-scheduler does not."""
    is_served = DEFAULT_SCHEDULER in settings.scheduler_names and not settings.shadow
    return is_served and settings.yield_to_kube_scheduler


def read_leadership(api: Api) -> Leadership | None:
    raw = api.get(LEASES.path(NAMESPACE, NAME))
    if raw is None:
        return None
    spec = raw.get("spec") or {}
    return Leadership(
        raw["metadata"]["resourceVersion"],
        spec.get("holderIdentity") or "",
        spec.get("leaseDurationSeconds") or _USUAL_DURATION,
        datetime.fromisoformat(spec["renewTime"]).timestamp() if spec.get("renewTime") else 0,
    )
