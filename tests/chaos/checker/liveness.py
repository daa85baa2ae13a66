"""Nothing that fits waits: what must hold once things have settled."""

from collections import Counter

from tests.chaos.checker import picture as read
from tests.chaos.checker.picture import PERMIT, REQUESTED, name_of, node_of
from tests.chaos.checker.safety import clashes

GROWTH_STEP = Counter(cpu=500)


def left_waiting(picture):
    taken = picture.taken()
    free = {node: picture.allocatable(node) - taken[node] for node in picture.objects["Node"]}
    offered = dict(free)
    for pod in picture.bound():
        vm, node = picture.vm_of(pod), node_of(pod)
        if vm and node in free and (unmet := read.annotated(vm, REQUESTED) - picture.size(pod)):
            offered[node] = offered[node] - unmet  # it is kept for the VM
            if free[node] >= GROWTH_STEP and read.annotated(vm, PERMIT):
                yield f"VM {name_of(vm)} could grow on {node}"
    for pod in picture.waiting():
        if nodes := [node for node in offered if _fits(picture, pod, node, offered[node])]:
            yield f"pod {name_of(pod)} fits on {', '.join(nodes)}"
    for request in picture.all("ProvisioningRequest"):
        if not read.is_over(request):
            yield from _unbooked(picture, request, offered)


def broken_layout(picture):
    """For runs without deletions, which can break both rules through no fault of a scheduler."""
    bound = picture.bound()
    for app, key in {term for pod in bound for term in read.spreads_of(pod)}:
        counts = _counts(picture, app, key)
        if max(counts.values()) - min(counts.values()) > 1:
            yield f"{app} is spread unevenly: {counts}"
    for app, key in {term for pod in bound for term in read.terms_of(pod, "podAffinity")}:
        if len(+Counter(counts := _counts(picture, app, key))) > 1:
            yield f"{app} is not together: {counts}"


def _unbooked(picture, request, free):
    size, wanted = picture.slot_size(request), request["spec"]["podSets"][0]["count"]
    slots, _ = read.record_of(request)
    lacking = wanted - len(picture.came.get(name_of(request), ())) - slots.total()
    room = sum(min(each[resource] // size[resource] for resource in size) for each in free.values())
    if 0 < lacking <= room:
        yield f"request {name_of(request)} lacks {lacking} slots, and there is room for {room}"
    if not lacking and not read.holds_true(request, "Provisioned"):
        yield f"request {name_of(request)} has its room and was not told"
    if picture.slots(request) != slots:
        yield f"request {name_of(request)} has not recorded a pod that came"


def _fits(picture, pod, node, free):
    request = picture.find("ProvisioningRequest", read.request_of(pod))
    if request and picture.slots(request)[node]:
        return True
    for other in picture.bound():
        if node_of(other) == node and other["spec"].get("priority", 0) < pod["spec"].get("priority", 0):
            free = free + picture.size(other)
    return (
        picture.size(pod) <= free
        and not any(clashes(picture, pod, node, picture.bound()))
        and _keeps_layout(picture, pod, node)
        and all(_has_volume(picture, claim, node) for claim in read.volume_claims_of(pod))
        and all(_has_device(picture, claim, node) for claim in read.device_claims_of(pod))
    )


def _keeps_layout(picture, pod, node):
    for app, key in read.spreads_of(pod):
        counts = _counts(picture, app, key)
        if counts[picture.domain(node, key)] > min(counts.values()):
            return False
    for app, key in read.terms_of(pod, "podAffinity"):
        counts = _counts(picture, app, key)
        if any(counts.values()) and not counts[picture.domain(node, key)]:
            return False
    return True


def _counts(picture, app, key):
    counts = {picture.domain(node, key): 0 for node in picture.last_nodes}
    for pod in picture.bound():
        counts[picture.domain(node_of(pod), key)] += read.app_of(pod) == app
    return counts


def _has_volume(picture, claim, node):
    volumes = picture.all("PersistentVolume")
    own = [each for each in volumes if read.claimant_of(each) == claim]
    return node in map(read.home_of, own or [each for each in volumes if not read.claimant_of(each)])


def _has_device(picture, name, node):
    if own := read.devices_of(picture.find("ResourceClaim", name) or {}):
        return own[0][0] == node
    allocated = sum(
        pool == node for claim in picture.all("ResourceClaim") for pool, _ in read.devices_of(claim)
    )
    pool = picture.find("ResourceSlice", node)
    return bool(pool) and allocated < len(pool["spec"]["devices"])
