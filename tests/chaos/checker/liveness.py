"""Nothing that fits waits: what must hold once things have settled."""

from collections import Counter, defaultdict

from tests.chaos.checker import picture as read
from tests.chaos.checker.devices import could_get, has_device
from tests.chaos.checker.picture import PERMIT, REQUESTED, name_of, node_of
from tests.chaos.checker.safety import clashes

GROWTH_STEP = Counter(cpu=500)


def unmet_growth(picture):
    for pod in picture.bound():
        vm, node = picture.vm_of(pod), node_of(pod)
        if vm and picture.find("Node", node) and (unmet := read.annotated(vm, REQUESTED) - picture.size(pod)):
            yield vm, node, unmet


def left_waiting(picture):
    taken = picture.taken()
    free = {node: picture.allocatable(node) - taken[node] for node in picture.objects["Node"]}
    offered = dict(free)
    for vm, node, unmet in unmet_growth(picture):
        offered[node] = offered[node] - unmet  # it is kept for the VM
        if free[node] >= GROWTH_STEP and read.annotated(vm, PERMIT):
            yield f"VM {name_of(vm)} could grow on {node}"
    for migration in filter(read.has_ended, picture.all(read.MIGRATION)):
        yield f"migration {name_of(migration)} is over, and was not deleted"
    gangs = defaultdict(list)
    for pod in picture.waiting():
        if _awaits_its_request(picture, pod):
            continue
        if read.gang_size_of(pod):
            gangs[read.job_of(pod)].append(pod)
        elif nodes := [node for node in offered if _fits(picture, pod, node, offered[node])]:
            yield f"pod {name_of(pod)} fits on {', '.join(nodes)}"
    for job, pods in gangs.items():
        if _gang_fits(picture, job, pods, offered):
            yield f"gang {job} fits"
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
    template = picture.template(request)
    copies = {node: _copies(size, free[node]) for node in free if picture.admits(template, node)}
    if "resourceClaims" in template:  # each node counts for one slot, unless it has one
        copies = {
            node: 1 for node in +Counter(copies) if not slots[node] and could_get(picture, request, node)
        }
    room = sum(copies.values())
    if 0 < lacking <= room:
        yield f"request {name_of(request)} lacks {lacking} slots, and there is room for {room}"
    elif lacking > 0 and "scale-up" in request["spec"]["provisioningClassName"]:
        yield f"request {name_of(request)} lacks {lacking} slots, and its node group could grow"
    if not lacking and not read.holds_true(request, "Provisioned"):
        yield f"request {name_of(request)} has its room and was not told"
    if picture.slots(request) != slots:
        yield f"request {name_of(request)} has not recorded a pod that came"


def _copies(size, free):
    return min(free[resource] // amount for resource, amount in size.items())


def _awaits_its_request(picture, pod):
    request = picture.find("ProvisioningRequest", read.request_of(pod))
    return request and not read.holds_true(request, "Provisioned", "Failed")


def _gang_fits(picture, job, waiting, free):
    """Its members are alike, and it is all its Job's pods. Each node counts for one member with a claim."""
    pod, members = waiting[0], picture.pods_of(job)
    key, claims = read.topology_of(pod), read.device_claims_of(pod)
    request = picture.find("ProvisioningRequest", read.request_of(pod))
    taken = {picture.domain(node_of(each), key) for each in members if read.is_running(each)}
    room = Counter()
    for node in free:
        if picture.admits(pod["spec"], node) and all(has_device(picture, claim, node) for claim in claims):
            within_reach = free[node] + _preemptible(picture, pod, node)
            copies = _copies(picture.size(pod), within_reach) + (
                picture.slots(request)[node] if request else 0
            )
            room[picture.domain(node, key)] += min(copies, 1) if claims else copies
    is_complete = len(members) >= read.gang_size_of(pod)
    return is_complete and any(room[domain] >= len(waiting) for domain in taken or room)


def _preemptible(picture, pod, node):
    priority = picture.priority(pod["spec"])
    lower = (each for each in picture.bound() if picture.priority(each["spec"]) < priority)
    return sum((picture.size(each) for each in lower if node_of(each) == node), Counter())


def _has_slot(picture, request, node):
    """There, or by changing places with a slot of the same template."""
    slots, template = picture.slots(request), picture.template(request)
    alike = (each for each in picture.all("ProvisioningRequest") if picture.template(each) == template)
    return any(picture.find("Node", own) for own in slots) and any(
        picture.slots(each)[node] for each in alike
    )


def _fits(picture, pod, node, free):
    if not picture.admits(pod["spec"], node):
        return False
    request = picture.find("ProvisioningRequest", read.request_of(pod))
    if request and _has_slot(picture, request, node):
        return True
    return (
        picture.size(pod) <= free + _preemptible(picture, pod, node)
        and not any(clashes(picture, pod, node, picture.bound()))
        and _keeps_layout(picture, pod, node)
        and all(_has_volume(picture, claim, node) for claim in read.volume_claims_of(pod))
        and all(has_device(picture, claim, node) for claim in read.device_claims_of(pod))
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
    counts = {domain: 0 for node in picture.last_nodes if (domain := picture.domain(node, key))}
    for pod in picture.bound():
        if read.app_of(pod) == app:
            counts[picture.domain(node_of(pod), key)] += 1
    return counts


def _has_volume(picture, claim, node):
    volumes = picture.all("PersistentVolume")
    own = [each for each in volumes if read.claimant_of(each) == claim]
    return node in map(read.home_of, own or [each for each in volumes if not read.claimant_of(each)])
