"""A pod's effective request: what the kubelet will charge for it."""

from collections.abc import Mapping

from berth.model.base import Raw
from berth.model.quantity import Amounts, larger, nanos, rounded, total

_SCORING_FLOOR = {"cpu": nanos("100m"), "memory": nanos("200Mi")}


def is_sidecar(container: Raw) -> bool:
    return container.get("restartPolicy") == "Always"


def effective_requests(spec: Raw, status: Raw) -> tuple[Amounts, Amounts]:
    """The pod's requests, and what scores add to them for containers that ask for no cpu or memory."""
    status = status if spec.get("nodeName") else {}
    resized = _resized(status)

    def measured(container: Raw, *, resizable: bool) -> Amounts:
        asked = _exact((container.get("resources") or {}).get("requests"))
        held = resized.get(container.get("name", "")) if resizable else None
        return asked if held is None else _during_resize(asked, held, status)

    containers = [measured(each, resizable=True) for each in spec.get("containers") or ()]
    inits = [
        (measured(each, resizable=is_sidecar(each)), is_sidecar(each))
        for each in spec.get("initContainers") or ()
    ]
    whole = _pod_level(spec, status)
    exact = _pod_total(spec, whole, containers, inits)
    requests = {name: rounded(name, value) for name, value in exact.items() if value > 0} | {"pods": 1}
    if all("cpu" in each and "memory" in each for each in containers + [asked for asked, _ in inits]):
        return requests, {}
    floor = _SCORING_FLOOR
    if whole:  # its containers share what the pod has, so only what it lacks is made up
        floor = {name: value for name, value in floor.items() if name not in exact}
    scored = _pod_total(
        spec,
        whole,
        [floor | each for each in containers],
        [(floor | asked, sidecar) for asked, sidecar in inits],
    )
    padding = {name: rounded(name, scored.get(name, 0)) - requests.get(name, 0) for name in floor}
    return requests, {name: value for name, value in padding.items() if value}


def _pod_total(
    spec: Raw, whole: Amounts, containers: list[Amounts], inits: list[tuple[Amounts, bool]]
) -> Amounts:
    if not (inits or whole or spec.get("overhead")):  # as for most pods
        return total(containers)
    sidecars: Amounts = {}
    startup: Amounts = {}
    for asked, sidecar in inits:
        for name, value in asked.items():  # what it does not ask for, the sidecars ask no less of later
            if sidecar:
                sidecars[name] = sidecars.get(name, 0) + value
            else:
                startup[name] = max(startup.get(name, 0), sidecars.get(name, 0) + value)
    own = larger(total((*containers, sidecars)), startup) | whole
    return total((own, _exact(spec.get("overhead"))))


def _pod_level(spec: Raw, status: Raw) -> Amounts:
    if not spec.get("resources"):
        return {}
    asked = _exact(spec["resources"].get("requests"))
    charged = asked if status.get("resources") is None else _during_resize(asked, _held(status), status)
    return {
        name: charged.get(name, 0)
        for name in asked
        if name in ("cpu", "memory") or name.startswith("hugepages-")
    }


def _resized(status: Raw) -> dict[str, Amounts]:
    statuses = (*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ()))
    return {each["name"]: _held(each) for each in statuses if each.get("resources") is not None}


def _held(status: Raw) -> Amounts:
    """What the kubelet reports having given a container or a pod, which lags the spec during a resize."""
    return larger(_exact(status["resources"].get("requests")), _exact(status.get("allocatedResources")))


def _during_resize(asked: Amounts, held: Amounts, status: Raw) -> Amounts:
    is_infeasible = asked != held and any(
        each["type"] == "PodResizePending" and each.get("reason") == "Infeasible"
        for each in status.get("conditions") or ()
    )
    return held if is_infeasible else larger(asked, held)


def _exact(quantities: Mapping[str, str] | None) -> Amounts:
    return {name: nanos(quantity) for name, quantity in (quantities or {}).items()}
