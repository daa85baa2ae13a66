"""A gang is bound and preempted whole. A pod that a gang or a booked Job has lost gets its room back."""

from dataclasses import dataclass

from tests.chaos.checker import picture as read
from tests.chaos.checker.picture import name_of, node_of, uid_of


@dataclass
class _Run:
    most: int = 0
    """The most pods that it has had bound or succeeded."""
    has_lost_a_pod: bool = False
    is_excused: bool = False
    """Its room may be gone for a documented cause. This and the above last until it is whole again."""
    must_go_whole: bool = False
    """It is whole, and no preemptor is left that may have chosen its victims while it was short."""
    survivors: frozenset = frozenset()
    """The UIDs of the members that ran when one was evicted."""


class Jobs:
    def __init__(self):
        self._runs = {}

    def judge(self, picture, old, new, seen):
        if (new or old)["kind"] not in ("Pod", "Node", "Job"):
            return
        job = read.job_of(new or old)
        self._runs = {name: self._runs.get(name, _Run()) for name in picture.objects["Job"]}
        if old and (run := self._runs.get(job)) and _is_lost(new) and not _is_lost(old):
            run.has_lost_a_pod = True
            run.is_excused |= read.is_preempted(new or old)
            if run.must_go_whole and new and read.gang_size_of(new) and _is_evicted(new):
                seen["gangs preempted whole"] += 1
                run.survivors = frozenset(map(uid_of, _running(picture, job)))
        if old and new and job in self._runs and node_of(new) and not node_of(old):
            seen["replacements"] += self._runs[job].has_lost_a_pod
            seen["gang members"] += bool(read.gang_size_of(new))
            yield from _judge_member(picture, job, new)
        for name, run in self._runs.items():
            _follow(picture, picture.find("Job", name), run)

    def excused(self):
        """The names of those that may stay short of a pod."""
        return [name for name, run in self._runs.items() if run.is_excused]

    def unfinished(self, picture):
        for name, run in self._runs.items():
            job = picture.find("Job", name)
            template, count = job["spec"]["template"], _started(picture, name)
            if left := [pod for pod in _running(picture, name) if _is_yet_to_go(picture, run, pod)]:
                yield f"gang {name} is preempted in part: {len(left)} left"
            if run.is_excused or not (waiting := [pod for pod in picture.pods_of(name) if not node_of(pod)]):
                continue
            if count < (size := read.gang_size_of(template)) and any(_running(picture, name)):
                yield f"gang {name} is partly bound: {count} of {size}"
            request = picture.find("ProvisioningRequest", read.request_of(template))
            if request and not size and not read.holds_true(request, "Failed") and count < run.most:
                yield f"{name_of(waiting[0])} has not got the room of the pod that it replaces"


def _follow(picture, job, run):
    template, count = job["spec"]["template"], _started(picture, name_of(job))
    run.most = max(run.most, count)
    if count >= job["spec"]["parallelism"]:
        if not run.must_go_whole:
            is_marked = any(map(read.is_preempted, picture.pods_of(name_of(job))))
            run.must_go_whole = not (is_marked or _is_outranked(picture, template))
        run.has_lost_a_pod, run.is_excused, run.survivors = False, False, frozenset()
        return
    run.must_go_whole = False
    is_outranked = run.has_lost_a_pod and _is_outranked(picture, template)
    missing = picture.last_nodes.keys() - picture.objects["Node"].keys()
    has_lost_a_node = any(picture.admits(template["spec"], node) for node in missing)
    run.is_excused |= has_lost_a_node or is_outranked


def _is_outranked(picture, template):
    priority = picture.priority(template["spec"])
    return any(picture.priority(pod["spec"]) > priority for pod in picture.waiting())


def _is_evicted(pod):
    """Berth leaves a victim its own grace period. The load's deletions name another."""
    grace = pod["metadata"].get("deletionGracePeriodSeconds")
    return read.is_preempted(pod) and grace and grace == pod["spec"].get("terminationGracePeriodSeconds")


def _is_yet_to_go(picture, run, pod):
    """Berth takes the mark back from a member whose deletion was refused, and that one outlives its gang."""
    conditions = pod.get("status", {}).get("conditions", ())
    is_spared = any((each["type"], each["status"]) == ("DisruptionTarget", "False") for each in conditions)
    return uid_of(pod) in run.survivors and not is_spared


def _judge_member(picture, job, pod):
    if picture.created[job] < (size := read.gang_size_of(pod)):
        yield f"is bound, though only {picture.created[job]} of its gang's {size} pods were created"
    if key := read.topology_of(pod):
        members = [each for each in _running(picture, job) if not picture.is_uprooted(each, node_of(each))]
        if len({picture.domain(node_of(each), key) for each in members}) > 1:
            yield "is bound outside its gang's domain"


def _is_lost(pod):
    return not pod or read.is_leaving(pod) or read.phase_of(pod) == "Failed"


def _running(picture, job):
    return (pod for pod in picture.pods_of(job) if read.is_running(pod))


def _started(picture, job):
    return len(list(_running(picture, job))) + picture.succeeded(job)
