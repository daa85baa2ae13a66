"""A gang with a required topology stays in its domain, also when members join it one by one."""

from collections.abc import Iterable

from berth.model.cures import RELEASED
from berth.model.kinds import NODES
from berth.model.pod import Pod
from berth.model.shape import Shape
from berth.placement.arrays import ABSENT, Mask
from berth.placement.gangs.index import Members, share_a_domain
from berth.placement.rule import Reason, Rejection, Rule
from berth.placement.snapshot import Snapshot

_UNLABELLED = Reason("GangTopologyLabelMissing", "node(s) lacked the gang's topology label {label}")
_ELSEWHERE = Reason("OutsideGangDomain", "node(s) were outside the gang's domain {label}={domain}")


class GangTopology(Rule):
    runs_first = required = True
    cures = frozenset({NODES.name, RELEASED})

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        if not (member := pod.shape.gang) or not (label := member.topology.required):
            return
        column = snapshot.nodes.label(label)
        if (domain := snapshot.view(Members).domain_for(member)) is None:
            yield Rejection(_UNLABELLED.about(label=label), column.codes == ABSENT)
        else:
            yield Rejection(_ELSEWHERE.about(label=label, domain=domain), ~column.among([domain]))

    def couples(self, snapshot: Snapshot, pod: Pod) -> bool:
        return bool(pod.shape.gang and pod.shape.gang.topology.required)

    def affected_by(self, snapshot: Snapshot, pod: Pod, other: Shape) -> bool:
        return bool(pod.shape.gang and other.gang and share_a_domain(pod.shape.gang, other.gang))

    def ineligible(self, snapshot: Snapshot, pod: Pod) -> Iterable[Mask]:
        if pod.shape.gang and (label := pod.shape.gang.topology.required):
            yield snapshot.nodes.label(label).codes == ABSENT
