"""What the scripts need to know of VMs and their runners, whose bodies they cannot read."""

from berth.model.pod import Pod
from berth.model.vm import VirtualMachine
from berth.settings import Settings
from state.holds import in_text

_SIZES = ("use", "most", "overcommit", "unit", "requested", "permit")
_AGENTS_NAMESPACE = "kube-system"
_OUR_LABEL = ("app.kubernetes.io/name", "berth")


def explain_vm(vm: VirtualMachine) -> dict[str, object]:
    account = {name: in_text(getattr(vm, name)) for name in _SIZES}
    flags = {"autoscaling": vm.autoscaling, "movable": vm.movable, "problem": vm.problem}
    present = {name: value for name, value in (account | flags).items() if value}
    return {"account": present | {"uid": vm.uid, "version": vm.version or "0"}, "broken": list(vm.broken)}


def hold_flags(settings: Settings, pod: Pod) -> dict[str, object]:
    """For a bound pod's record."""
    flags: dict[str, object] = {}
    if pod.namespace in settings.ignored_namespaces:
        flags["ignored"] = True
    if pod.shape.runner and pod.scheduler not in settings.scheduler_names:
        flags["foreign"] = True
    return flags


def is_rival(settings: Settings, pod: Pod) -> bool:
    """Whether Neon's agents would take this pod, which is not Berth's, for their scheduler."""
    labels = pod.shape.labels
    return (
        pod.namespace == _AGENTS_NAMESPACE
        and labels.get("name") in settings.scheduler_names
        and _OUR_LABEL not in labels.items()
    )
