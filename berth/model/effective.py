"""A pod's effective request: what the kubelet will charge for it."""

from collections.abc import Mapping

from berth.model.base import Raw
from berth.model.quantity import Amounts, larger, nanos, rounded, total

_SCORING_FLOOR = {"cpu": nanos("100m"), "memory": nanos("200Mi")}


def is_sidecar(container: Raw) -> bool:
    return container.get("restartPolicy") == "Always"


def effective_requests(spec: Raw, status: Raw) -> tuple[Amounts, Amounts]:
    """The pod's requests, and what scores add to them for containers that ask for no cpu or memory."""
    resized = _resized(status) if spec.get("nodeName") else {}
    infeasible = bool(resized) and any(
        each["type"] == "PodResizePending" and each.get("reason") == "Infeasible"
        for each in status.get("conditions") or ()
    )

    def measured(container: Raw, *, resizable: bool) -> Amounts:
        asked = _exact((container.get("resources") or {}).get("requests"))
        held = resized.get(container.get("name", "")) if resizable else None
        if held is None:
            return asked
        return held if infeasible else larger(asked, held)

    containers = [measured(each, resizable=True) for each in spec.get("containers") or ()]
    inits = [
        (measured(each, resizable=is_sidecar(each)), is_sidecar(each))
        for each in spec.get("initContainers") or ()
    ]
    exact = _pod_total(spec, containers, inits)
    requests = {name: rounded(name, value) for name, value in exact.items() if value > 0} | {"pods": 1}
    if all("cpu" in each and "memory" in each for each in containers + [asked for asked, _ in inits]):
        return requests, {}
    floor = _SCORING_FLOOR
    if _pod_level(spec):  # its containers share what the pod has, so only what it lacks is made up
        floor = {name: value for name, value in floor.items() if name not in exact}
    scored = _pod_total(
        spec, [floor | each for each in containers], [(floor | asked, sidecar) for asked, sidecar in inits]
    )
    padding = {name: rounded(name, scored.get(name, 0)) - requests.get(name, 0) for name in floor}
    return requests, {name: value for name, value in padding.items() if value}


def _pod_total(spec: Raw, containers: list[Amounts], inits: list[tuple[Amounts, bool]]) -> Amounts:
    sidecars: Amounts = {}
    startup: Amounts = {}
    for asked, sidecar in inits:
        for name, value in asked.items():  # what it does not ask for, the sidecars ask no less of later
            if sidecar:
                sidecars[name] = sidecars.get(name, 0) + value
            else:
                startup[name] = max(startup.get(name, 0), sidecars.get(name, 0) + value)
    own = larger(total((*containers, sidecars)), startup) | _pod_level(spec)
    return total((own, _exact(spec.get("overhead"))))


def _pod_level(spec: Raw) -> Amounts:
    asked = _exact((spec.get("resources") or {}).get("requests"))
    return {
        name: value
        for name, value in asked.items()
        if name in ("cpu", "memory") or name.startswith("hugepages-")
    }


def _resized(status: Raw) -> dict[str, Amounts]:
    """What the kubelet reports having given each container, which lags the spec during a resize."""
    statuses = (*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ()))
    return {
        each["name"]: larger(
            _exact(each["resources"].get("requests")), _exact(each.get("allocatedResources"))
        )
        for each in statuses
        if each.get("resources") is not None
    }


def _exact(quantities: Mapping[str, str] | None) -> Amounts:
    return {name: nanos(quantity) for name, quantity in (quantities or {}).items()}
