"""Chooses the nodes that can be taken back without harm to anyone's pods or bookings."""

from collections.abc import Sequence

from berth.kube.watch import list_objects
from berth.model.hold import HoldState
from berth.model.kinds import NODES, PODS
from berth.model.requests.booking import SPENT
from berth.placement.bookings.arrivals import LEAVING, leaving
from state.nominations import nominate
from tasks.runtime import Runtime

_LEAVING_SECONDS = 120
_GO_WITH_THEIR_NODE = ("DaemonSet", "Node", "ProvisioningRequest")


def retire(runtime: Runtime, kept: set[str], since: int, names: Sequence[str], most: int) -> list[str]:
    """At most so many of the nodes that came since then and are idle. Berth places nothing more on them.

    Those that are `kept` for open orders go last.
    """
    retired: list[str] = []
    for name in sorted(names, key=kept.__contains__):
        node = runtime.snapshot.objects(NODES).get(name)
        if len(retired) == most or node is None or node.created < since or _is_promised(runtime, name):
            continue
        # Closed first, and judged after, so that nothing can be placed in between.
        nominate(runtime.store, [leaving(node)], _LEAVING_SECONDS)
        runtime.catch_up()
        if _is_promised(runtime, name) or _has_workload(runtime, name):
            nominate(runtime.store, dropped=[LEAVING + name])
        else:
            retired.append(name)
    return retired


def _is_promised(runtime: Runtime, name: str) -> bool:
    snapshot = runtime.snapshot
    holds = snapshot.holds_at.get(snapshot.nodes.row_of.get(name, -1), {}).values()
    return any(hold.state is not HoldState.BOUND and not hold.id.startswith(SPENT) for hold in holds)


def _has_workload(runtime: Runtime, name: str) -> bool:
    pods = list_objects(runtime.api, PODS.resource, f"spec.nodeName={name},{PODS.field_selector}")
    return any(
        not any(
            owner["kind"] in _GO_WITH_THEIR_NODE for owner in pod["metadata"].get("ownerReferences") or ()
        )
        for pod in pods
    )
