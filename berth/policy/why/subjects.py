"""What each sort of object is waiting for. Each function leaves the snapshot as it was."""

from collections import Counter
from collections.abc import Sequence

from berth.errors import Mistake
from berth.model.base import Raw
from berth.model.guest import RESOURCES, charge_for
from berth.model.hold import HoldState, nomination_id
from berth.model.kinds import REQUESTS
from berth.model.pod import Pod
from berth.model.quantity import larger, spelled
from berth.model.requests.admission import Absent
from berth.model.requests.booking import PodSet
from berth.model.requests.order import pending_order
from berth.model.requests.record import read_record
from berth.model.requests.request import PROVISIONED, Request
from berth.model.shape import Shape, shape_of
from berth.model.vm import VirtualMachine
from berth.placement.alike import Likeness
from berth.placement.bookings.arrivals import lift_arrivals
from berth.placement.bookings.keeping import lift_kept_room
from berth.placement.bookings.pod_sets import Unbuildable, pod_sets_of
from berth.placement.bookings.waiting import awaited_request
from berth.placement.sizing import sized
from berth.placement.snapshot import Snapshot
from berth.policy.plans.unseen import UnseenKinds
from berth.policy.plans.workloads import Workload, workload_of
from berth.policy.requests.quota import OVER_QUOTA
from berth.policy.requests.summary import summarise
from berth.policy.requests.terms import serves
from berth.policy.room import counted
from berth.policy.why.diagnosis import Diagnosis, diagnose, holders_of
from berth.policy.why.holders import fewest_to_leave, holder_of
from berth.settings import Settings

# They tell a Job's pods apart without bearing on where they go.


def why_pods(snapshot: Snapshot, settings: Settings, pods: Sequence[Pod]) -> Diagnosis:
    """For one pod, or for those of one owner that have no node."""
    first, it = pods[0], "It is" if len(pods) == 1 else "They are"
    if first.node:
        return Diagnosis(state=f"It is bound to node {first.node}, so it does not wait for room.")
    if first.terminating:
        return Diagnosis(state=f"{it} being deleted.")
    if len(pods) == 1 and (hold := snapshot.holds.get(first.uid)):
        return Diagnosis(
            state=f"It has its room on {hold.node}, and waits for its volumes, devices or Binding."
        )
    if (awaited := awaited_request(snapshot, first)) and serves(settings, awaited):
        return why_request(snapshot, settings, awaited).after(f"{it} waiting for request {awaited.name}.")
    shapes = Counter[str]()
    by_key: dict[str, Shape] = {}
    for pod in pods:
        if (charged := sized(snapshot, pod)) is None:
            return Diagnosis(state="Its VirtualMachine does not exist.", blocked=True)
        name = snapshot.view(Likeness).name_of(charged)
        by_key.setdefault(name, charged.shape)
        shapes[name] += 1
    request = Request(uid=first.uid, namespace=first.namespace, name=first.name)
    sets = tuple(PodSet(by_key[key], count) for key, count in shapes.items())
    with snapshot.what_if():
        for pod in pods:
            snapshot.drop_hold(pod.uid)
            snapshot.drop_hold(nomination_id(pod.uid))
        found = diagnose(snapshot, Workload("Pod", request, sets))
    if first.nominated:
        found = found.after(f"{it} nominated for {first.nominated}, where pods are being preempted.")
    if first.scheduler not in settings.scheduler_names:
        found = found.after(f'{it} for scheduler "{first.scheduler}", not for Berth.')
    if first.gated:
        found = found.after(f"{it} held by schedulingGates, which whoever set them must remove.")
    return found.model_copy(update={"blocked": found.blocked or first.gated})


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
        found = diagnose(snapshot, Workload(REQUESTS.resource.kind, request, sets))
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
        leaving = sorted(map(holder_of, fewest_to_leave(snapshot, growth, frozenset({runner.uid}))))
        holders = holders_of(snapshot, {runner.node: lacking}, runner.shape.priority)
    freeing = [f"Free room on {runner.node}: end or move {', '.join(leaving)}."] if leaving else []
    state = f"{asks} The node has too little {' and '.join(sorted(lacking))} free."
    return Diagnosis(state=state, blocked=True, holders=holders, changes=freeing)


def why_job(snapshot: Snapshot, settings: Settings, raw: Raw, pods: Sequence[Pod]) -> Diagnosis:
    """`pods` are those of its pods that have not ended."""
    for condition in (raw.get("status") or {}).get("conditions") or ():
        if condition["type"] in ("Complete", "Failed") and condition["status"] == "True":
            return Diagnosis(state="It is complete." if condition["type"] == "Complete" else "It has failed.")
    if waiting := [pod for pod in pods if not pod.node and not pod.terminating]:
        count = f"Pods with no node: {len(waiting):,} of {len(pods):,}."
        return why_pods(snapshot, settings, waiting).after(count)
    if raw["spec"].get("suspend"):
        metadata = raw["metadata"]
        for request in snapshot.objects(REQUESTS).values():
            # Kueue names a Job's Workload job-NAME-HASH.
            is_its = request.workload.rpartition("-")[0] == f"job-{metadata['name']}"
            if is_its and request.namespace == metadata["namespace"] and not request.ended_at:
                return why_request(snapshot, settings, request).after(f"It waits on request {request.name}.")
        return why_unstarted(snapshot, raw, "It is suspended.")
    if pods:
        return Diagnosis(state=f"It has {counted(len(pods), 'pod')}, and none waits for room.")
    return why_unstarted(snapshot, raw, "It has no pods yet.")


def _pinned(runner: Pod, requests: dict[str, int]) -> Pod:
    """A pod that stands for a VM's growth: only room on the VM's own node matters to it."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [runner.node]}]}
    fields = {
        "namespace": runner.namespace,
        "requests": requests,
        "priority": runner.shape.priority,
        "tolerations": [{"operator": "Exists"}],
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        },
    }
    return Pod(uid="growth", name=runner.name, shape=shape_of(fields))
