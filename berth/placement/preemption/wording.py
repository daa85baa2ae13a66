"""What kube-scheduler 1.34 appends to a refusal, from its two post-filters: devices, then preemption."""

from collections import Counter

from berth.model.kinds import NODES
from berth.model.pod import Pod
from berth.placement.devices.negotiation.rule import NegotiatedDevices
from berth.placement.filtering import Verdict, listed
from berth.placement.rules.devices import Devices
from berth.placement.rules.understood import Understood
from berth.placement.snapshot import Snapshot

NEVER = "not eligible due to preemptionPolicy=Never."
WAITING = "not eligible due to a terminating pod on the nominated node."


def unavailable(snapshot: Snapshot, reasons: Counter[str]) -> str:
    return f"0/{len(snapshot.objects(NODES))} nodes are available: {listed(reasons)}."


def postscript(snapshot: Snapshot, pod: Pod, verdict: Verdict, why_not_preempting: str) -> str:
    rule = verdict.objection[0] if verdict.objection else None
    if isinstance(rule, Understood) or not snapshot.objects(NODES):
        return ""
    if rule and not isinstance(rule, Devices | NegotiatedDevices):
        return " not found"  # upstream's post-filter for devices fails thus if its pre-filter never ran
    claims = "still not schedulable" if pod.shape.claims and not rule else "no new claims to deallocate"
    return f" {claims}, preemption: {why_not_preempting}"
