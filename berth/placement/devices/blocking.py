"""Finds an allocation that keeps a pod off the nodes that have room for it, and serves nobody else."""

from berth.model.kinds import Kind
from berth.model.pod import Pod
from berth.placement.devices.inventory import Inventory
from berth.placement.devices.needs import ELSEWHERE, AnyClaim
from berth.placement.filtering import judge
from berth.placement.matching import matching_selector
from berth.placement.snapshot import Snapshot


def blocking_claims(snapshot: Snapshot, kind: Kind[AnyClaim], pod: Pod) -> dict[str, AnyClaim]:
    """By key."""
    verdict = judge(snapshot, pod)
    if pod.uid in snapshot.holds or verdict.feasible.any():
        return {}
    excluded = [each.nodes for _, each in verdict.rejections if each.reason == ELSEWHERE]
    claims = {
        key: snapshot.objects(kind).get(key) for key in (ref.key(pod.namespace) for ref in pod.shape.claims)
    }
    return {
        key: claim
        for key, claim in claims.items()
        if claim
        and claim.node_selector
        and set(claim.users) <= {pod.uid}
        and claim.uid not in snapshot.view(Inventory).holders
        and any((nodes & ~matching_selector(snapshot.nodes, claim.node_selector)).any() for nodes in excluded)
    }
