"""Says on a gang that one of its members could not be bound."""

from berth.model.kinds import GROUP_KINDS, PODS
from berth.model.pod import Pod
from berth.placement.gangs.gang import Gang, gang_of, membership_of
from tasks.events import Event, announce, reference
from tasks.runtime import Runtime


def report_unbound(runtime: Runtime, pod: Pod, cause: str, now: float) -> None:
    gang = gang_of(runtime.snapshot, membership_of(pod).key, [])
    others = [hold.pod for hold in gang.placed if hold.id != pod.uid]
    if gang.minimum.size <= 1 or not others:
        return
    note = (
        f'pod "{pod.name}" of gang "{gang.name.name}" could not be bound, and will be tried again. '
        f"Its other members keep their nodes: {cause}"
    )
    event = Event(
        _regarding(gang, pod, others), "Warning", "GangMemberNotBound", "Binding", note, pod.scheduler, now
    )
    announce(runtime, [event])
    runtime.store.count({"gang_binding_failures": 1})


def _regarding(gang: Gang, pod: Pod, others: list[Pod]) -> dict[str, str]:
    """Its PodGroup, or else the pod's controller, or else its first other member."""
    namespace, controller = gang.name.namespace, membership_of(pod).controller
    if gang.group:
        return reference(GROUP_KINDS[gang.name.source].resource, namespace, gang.name.name, gang.group.uid)
    if controller.uid:
        return controller.model_dump(by_alias=True) | {"namespace": namespace}
    first = min(others, key=lambda each: each.name)
    return reference(PODS.resource, namespace, first.name, first.uid)
