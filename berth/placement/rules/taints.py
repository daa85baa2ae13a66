"""Every NoSchedule and NoExecute taint needs a toleration."""

from collections.abc import Iterable

from berth.model.pod import Pod
from berth.placement.arrays import Mask
from berth.placement.rule import Rejection, Rule
from berth.placement.snapshot import Snapshot
from berth.placement.tolerating import barred


class Taints(Rule):
    plugin = "TaintToleration"

    def rejections(self, snapshot: Snapshot, pod: Pod, candidates: Mask) -> Iterable[Rejection]:
        yield Rejection("node(s) had untolerated taint(s)", barred(snapshot.nodes, pod.shape.tolerations))
