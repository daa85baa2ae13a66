"""What each sort of object is waiting for. Each function leaves the snapshot as it was."""

from collections import Counter
from collections.abc import Iterable, Sequence

from berth.errors import Mistake
from berth.model.base import Raw
from berth.model.constraints import pinned_to
from berth.model.guest import RESOURCES, charge_for
from berth.model.hold import HoldState, nomination_id
from berth.model.kinds import REQUESTS
from berth.model.pod import Pod
from berth.model.quantity import larger, spelled
from berth.model.requests.admission import Absent
from berth.model.requests.order import pending_order
from berth.model.requests.record import read_record
from berth.model.requests.request import PROVISIONED, Request
from berth.model.shape import shape_of
from berth.model.vm import VirtualMachine
from berth.placement.bookings.arrivals import lift_arrivals
from berth.placement.bookings.keeping import lift_kept_room
from berth.placement.bookings.pod_sets import Unbuildable, pod_sets_of
from berth.placement.bookings.waiting import awaited_request
from berth.placement.gangs.gang import Gang, gang_of
from berth.placement.placer import Placer
from berth.placement.sizing import sized
from berth.placement.snapshot import Snapshot
from berth.policy.gangs import messages
from berth.policy.gangs.ask import alike, ask_for
from berth.policy.gangs.planning import Shortfall, first_for, plan, ready, take_slots
from berth.policy.plans.preempting import by_gang, by_pods
from berth.policy.plans.unseen import UnseenKinds
from berth.policy.plans.workloads import ONE_BY_ONE, Workload, gang_key, pods_like, workload_of
from berth.policy.requests.quota import OVER_QUOTA
from berth.policy.requests.summary import summarise
from berth.policy.requests.terms import serves
from berth.policy.why.diagnosis import Diagnosis, awaiting, diagnose, holders_of
from berth.policy.why.holders import ending_of, fewest_to_leave, kin_of, listed, where
from berth.policy.why.kueue import Admission, admission_of_job, admission_of_pod
from berth.policy.why.leaving import under_way
from berth.settings import Settings
from berth.text import counted

_HAS_PREEMPTED = "It has preempted {}. It waits for those pods to go"
_MAY_PREEMPT = "It may preempt {}"


def why_pods(
    snapshot: Snapshot, settings: Settings, pods: Sequence[Pod], others: Sequence[Pod] = ()
) -> Diagnosis:
    """For one pod, or for those of one owner that have no node.

    `others` are further pods of their job or gang. The snapshot has only those with room.
    """
    first, it = pods[0], "It is" if len(pods) == 1 else "They are"
    if first.node:
        return Diagnosis(state=f"It is bound to node {first.node}, so it does not wait for room.")
    if first.terminating:
        return Diagnosis(state=f"{it} being deleted.")
    if all(pod.uid in snapshot.holds for pod in pods):
        nodes = where(snapshot.holds[pod.uid].node for pod in pods)
        return Diagnosis(
            state=f"{it} given room on {nodes}, and only volumes, devices or the Binding are left."
        )
    pods = [pod for pod in pods if pod.uid not in snapshot.holds]
    if (awaited := awaited_request(snapshot, first)) and serves(settings, awaited):
        return why_request(snapshot, settings, awaited).after(f"{it} waiting for request {awaited.name}.")
    if first.gated and (admission := admission_of_pod(snapshot, first)):
        return _why_unadmitted(snapshot, settings, admission).after(f"{it} held by schedulingGates.")
    found = _why_no_room(snapshot, settings, pods, others)
    if first.scheduler not in settings.scheduler_names:
        found = found.after(f'{it} for scheduler "{first.scheduler}", not for Berth.')
    if first.gated:
        found = found.after(f"{it} held by schedulingGates, which whoever set them must remove.")
    return found.model_copy(update={"blocked": found.blocked or first.gated})


def why_gang(snapshot: Snapshot, settings: Settings, key: str, pods: Sequence[Pod]) -> Diagnosis:
    """`pods` must have all its members that wait."""
    gang = gang_of(snapshot, key, _waiting(snapshot, key, pods))
    if gang.waiting:
        found = why_pods(snapshot, settings, gang.waiting, pods)
        return (
            found.after(f"Its minimum is met, and {len(gang.waiting):,} more wait.")
            if gang.is_open and gang.placed
            else found
        )
    if not gang.placed:
        return Diagnosis(state="It has no pods that run or wait.")
    kept = f" Room is kept for {counted(len(gang.slots), 'replacement')}." if gang.slots else ""
    return Diagnosis(state=f"It has {counted(len(gang.placed), 'pod')}, and none waits for room.{kept}")


def _waiting(snapshot: Snapshot, key: str, pods: Iterable[Pod]) -> list[Pod]:
    """The gang's, in the order of the line."""
    own = {pod.uid: pod for pod in pods if gang_key(pod.shape) == key and pod.uid not in snapshot.holds}
    waiting = (sized(snapshot, pod) or pod for pod in own.values() if not (pod.node or pod.terminating))
    return sorted(waiting, key=lambda pod: (-pod.shape.priority, pod.created, pod.uid))


def _why_no_room(
    snapshot: Snapshot, settings: Settings, pods: Sequence[Pod], others: Sequence[Pod]
) -> Diagnosis:
    charged = [each for pod in pods if (each := sized(snapshot, pod))]
    if len(charged) < len(pods):
        return Diagnosis(state="Its VirtualMachine does not exist.", blocked=True)
    own = kin_of(snapshot, pods) | {pod.uid for pod in others}
    is_berths = pods[0].scheduler in settings.scheduler_names
    if is_berths and (key := gang_key(pods[0].shape)):
        gang = gang_of(snapshot, key, _waiting(snapshot, key, (*pods, *others)))
        if not gang.is_open:
            return _why_below_minimum(snapshot, gang, own)
    if preemption := under_way(snapshot, pods):
        return awaiting(snapshot, _HAS_PREEMPTED, *preemption)
    with snapshot.what_if():
        for pod in pods:
            snapshot.drop_hold(nomination_id(pod.uid))
        running = len(snapshot.holds.keys() & {pod.uid for pod in others})
        found = diagnose(snapshot, _workload(snapshot, charged, own, running, as_a_gang=False))
        if found.blocked and is_berths and not pods[0].gated:
            with snapshot.what_if():
                preemption = by_pods(snapshot, charged)
            if preemption:
                return awaiting(snapshot, _MAY_PREEMPT, *preemption)
    return found


def _why_below_minimum(snapshot: Snapshot, gang: Gang, own: frozenset[str]) -> Diagnosis:
    if said := messages.objection(snapshot, gang):
        return Diagnosis(state=f"It cannot start: {said}.", blocked=True)
    nominated = [pod for pod in gang.waiting if nomination_id(pod.uid) in snapshot.nominations]
    if preemption := under_way(snapshot, nominated):
        return awaiting(snapshot, _HAS_PREEMPTED, *preemption)
    with snapshot.what_if():
        for hold_id in (*(slot.id for slot in gang.slots), *(nomination_id(pod.uid) for pod in gang.waiting)):
            snapshot.drop_hold(hold_id)
        whole = ask_for(snapshot, gang, gang.waiting)
        lift_kept_room(snapshot, whole.request, whole.sets)
        with snapshot.what_if():
            planned = plan(Placer(snapshot), gang)
            if isinstance(planned, Shortfall):
                chosen = {pod.uid for pod in (*planned.ask.pods, *_in_slots(snapshot, gang))}
            else:
                chosen = {each.hold.id for each in planned.placements}
        pods = [pod for pod in gang.waiting if pod.uid in chosen]
        found = diagnose(
            snapshot, _workload(snapshot, pods, own, gang.minimum.size - len(pods), as_a_gang=True)
        )
        if found.blocked and gang.minimum.size == 1 and isinstance(planned, Shortfall):
            # Its first pod may fit, and yet wait for the rest of its group's `minResources`.
            said = messages.does_not_fit(snapshot, gang, planned)
            return found.model_copy(update={"state": f"It cannot start: {said}."})
    if found.blocked:
        with snapshot.what_if():
            preemption = by_gang(snapshot, gang)
        if preemption:
            return awaiting(snapshot, _MAY_PREEMPT, *preemption)
    more = " more" if len(pods) < gang.minimum.size else ""
    return found.after(f'Gang "{gang.name.name}" needs room for {len(pods):,}{more} of its pods at once.')


def _in_slots(snapshot: Snapshot, gang: Gang) -> list[Pod]:
    """The members of its minimum that take a request's slots, which a shortfall leaves out."""
    return [each.hold.pod for each in take_slots(Placer(snapshot), first_for(gang.missing, ready(gang)))]


def _workload(
    snapshot: Snapshot, pods: Sequence[Pod], own: frozenset[str], running: int, *, as_a_gang: bool
) -> Workload:
    first, sets = pods[0], tuple(pods_like(each[0].shape, len(each)) for each in alike(snapshot, pods))
    request = Request(uid=first.uid, namespace=first.namespace, name=first.name, created=first.created)
    return Workload("Gang" if as_a_gang else ONE_BY_ONE, request, sets, own, running)


def _why_unadmitted(snapshot: Snapshot, settings: Settings, admission: Admission) -> Diagnosis:
    if request := admission.awaited:
        found = why_request(snapshot, settings, request).after(f"It waits on request {request.name}.")
        return found.model_copy(update={"blocked": True})
    found = Diagnosis(state=admission.said, blocked=True)
    if (last := admission.request) and (summary := summarise(settings, last)).state == "Failed":
        return found.before(f"Its request {last.name} failed: {summary.message.removesuffix('.')}.")
    return found


def why_request(snapshot: Snapshot, settings: Settings, request: Request) -> Diagnosis:
    summary = summarise(settings, request)
    state = f"{summary.state}: {summary.message.removesuffix('.')}."
    if not summary.is_waiting:
        return Diagnosis(state=state, blocked=summary.state in ("Failed", "Ignored"))
    if (verdict := request.condition(PROVISIONED)) and verdict.reason == OVER_QUOTA:
        change = f"Change the ResourceQuota of namespace {request.namespace}, or what is asked of it."
        return Diagnosis(state=state, blocked=True, changes=[change])
    booking = read_record(request.details)
    try:
        sets = pod_sets_of(snapshot, request) if not (booking and booking.sets) else booking.sets
    except Absent as error:
        return Diagnosis(
            state=state, blocked=True, changes=[f"Create the {str(error).removesuffix(' not found')}."]
        )
    except Unbuildable as error:
        return Diagnosis(state=f"{error}.", blocked=True)
    if booking and booking.roomless:
        counts = Counter(slot.set for slot in booking.roomless)
        sets = tuple(sets[index]._replace(size=count) for index, count in sorted(counts.items()))
    with snapshot.what_if():
        lift_kept_room(snapshot, request, sets)
        if order := pending_order(request):
            lift_arrivals(snapshot, order)
        own = kin_of(snapshot, (), [request.uid]) | {
            hold.id for hold in snapshot.holds.values() if hold.pod.shape.ticket in request.tickets
        }
        found = diagnose(snapshot, Workload(REQUESTS.resource.kind, request, sets, own))
    return found.model_copy(update={"state": state}) if found.blocked else found.after(state)


def why_unstarted(snapshot: Snapshot, raw: Raw, cause: str) -> Diagnosis:
    """For a Job or a VM that has no pods: whether those of its template would fit."""
    with snapshot.what_if():
        try:
            workload = workload_of(snapshot, raw, UnseenKinds())
        except Mistake as mistake:
            return Diagnosis(state=f"{cause} None can be made: {mistake.cause}.", blocked=True)
        return diagnose(snapshot, workload).after(cause) if workload.size else Diagnosis(state=cause)


def why_running_vm(snapshot: Snapshot, settings: Settings, vm: VirtualMachine, runner: Pod) -> Diagnosis:
    runs = f"It runs on {runner.node}"
    if vm.broken:
        return Diagnosis(state=f"{runs}, and Berth cannot read it: {vm.problem}.", blocked=True)
    more = {r: vm.requested[r] - vm.size[r] for r in RESOURCES if vm.requested.get(r, 0) > vm.size[r]}
    if not more or runner.uid not in snapshot.holds:
        return Diagnosis(state=f"{runs}, and has all that it asked for.")
    asks = f"{runs}, and asks for {' and '.join(f'{spelled(r, n)} more {r}' for r, n in more.items())}."
    if runner.shape.runner and runner.shape.runner.role:
        return Diagnosis(state=f"{asks} It cannot grow while it migrates.", blocked=True)
    held = snapshot.holds[runner.uid].amounts
    charge = larger(held, charge_for(vm.requested, vm.overcommit))
    growth = _pinned(runner, {r: charge[r] - held.get(r, 0) for r in more if charge[r] > held.get(r, 0)})
    row = snapshot.nodes.row_of[runner.node]
    with snapshot.what_if():
        for hold in (*snapshot.holds_at[row].values(), *snapshot.nominations_at.get(row, {}).values()):
            is_own_growth = hold.state is HoldState.NOMINATED and hold.pod.uid == runner.uid
            if is_own_growth or (hold.id != runner.uid and hold.pod.namespace in settings.ignored_namespaces):
                snapshot.drop_hold(hold.id)
        lacking = {r for r, wanted in growth.shape.requests.items() if snapshot.nodes.free(r)[row] < wanted}
        if not lacking:
            return Diagnosis(state=f"{asks} There is room for that now.")
        fewest = fewest_to_leave(snapshot, growth, frozenset({runner.uid}))
        leaving = listed(ending_of(snapshot, hold) for hold in fewest)
        holders = holders_of(snapshot, {runner.node: lacking}, runner.shape.priority)
    freeing = [f"Free room on {runner.node}: end or move {leaving}."] if leaving else []
    state = f"{asks} The node has too little {' and '.join(sorted(lacking))} free."
    return Diagnosis(state=state, blocked=True, holders=holders, changes=freeing)


def why_job(
    snapshot: Snapshot, settings: Settings, raw: Raw, pods: Sequence[Pod], others: Sequence[Pod] = ()
) -> Diagnosis:
    """`pods` are those of its pods that have not ended, and `others` the other members of their gang."""
    for condition in (raw.get("status") or {}).get("conditions") or ():
        if condition["type"] in ("Complete", "Failed") and condition["status"] == "True":
            return Diagnosis(state="It is complete." if condition["type"] == "Complete" else "It has failed.")
    if waiting := [pod for pod in pods if not pod.node and not pod.terminating]:
        count = f"Pods with no node: {len(waiting):,} of {len(pods):,}."
        return why_pods(snapshot, settings, waiting, [*pods, *others]).after(count)
    if raw["spec"].get("suspend"):
        if admission := admission_of_job(snapshot, raw["metadata"]):
            return _why_unadmitted(snapshot, settings, admission)
        return why_unstarted(snapshot, raw, "It is suspended.")
    if pods:
        return Diagnosis(state=f"It has {counted(len(pods), 'pod')}, and none waits for room.")
    return why_unstarted(snapshot, raw, "It has no pods yet.")


def _pinned(runner: Pod, requests: dict[str, int]) -> Pod:
    """A pod that stands for a VM's growth: only room on the VM's own node matters to it."""
    fields = {
        "namespace": runner.namespace,
        "requests": requests,
        "priority": runner.shape.priority,
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"nodeAffinity": pinned_to(runner.node)},
    }
    return Pod(uid="growth", name=runner.name, shape=shape_of(fields))
