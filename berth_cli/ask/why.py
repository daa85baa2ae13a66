"""`berth why`."""

from berth.errors import UserError
from berth.kube.api import Api, Json
from berth.kube.watch import list_objects
from berth.model.kinds import PODS, REQUESTS, VMS, read
from berth.model.pod import Pod
from berth.model.resource import Resource
from berth.model.vm import VirtualMachine
from berth.policy.room import counted
from berth.policy.why import subjects
from berth.policy.why.diagnosis import Diagnosis
from berth.scheduler_config import DEFAULT_SCHEDULER
from berth.settings import Settings
from berth_cli.ask.output import Page, print_data, styled
from berth_cli.ask.site import cluster_of, ledger_of, namespace_of, picture, with_running_profiles
from state.status import read_status

JOBS = Resource("batch/v1", "Job", "jobs", namespaced=True)
_SHORT_NAMES = {
    PODS.resource: ("pod", "po"),
    REQUESTS.resource: ("provreq", "provreqs", "request", "requests"),
    VMS.resource: ("vm", "vms", "neonvm"),
    JOBS: ("job",),
}


def resource_named(word: str) -> Resource | None:
    """By any name that kubectl takes, such as `jobs.batch`."""
    for resource, short in _SHORT_NAMES.items():
        if word.lower().partition(".")[0] in (*short, resource.kind.lower(), resource.plural):
            return resource
    return None


def run(settings: Settings, target: str, namespace: str | None, form: str) -> None:
    word, _, name = target.partition("/")
    resource = resource_named(word)
    if resource is None or not name.strip(".") or "/" in name:
        raise UserError(f'"{target}" is none of pod/NAME, provreq/NAME, vm/NAME and job/NAME')
    short = _SHORT_NAMES[resource][0]
    with cluster_of(settings) as api:
        namespace = namespace_of(api, namespace)
        if (raw := api.get(resource.path(namespace, name))) is None:
            raise UserError(f'{short} "{name}" not found in namespace {namespace}')
        found = _diagnose(api, with_running_profiles(settings), resource, raw)
    if form in ("json", "yaml"):
        print_data(found, form)
    else:
        _print(Page(), f"{short} {namespace}/{name}", found)


def _diagnose(api: Api, settings: Settings, resource: Resource, raw: Json) -> Diagnosis:
    metadata = raw["metadata"]
    if resource is PODS.resource and (phase := raw.get("status", {}).get("phase")) in ("Succeeded", "Failed"):
        return Diagnosis(state=f"It has ended: {phase}.")
    if resource is JOBS:
        pods = _pods_of(api, metadata)
        return subjects.why_job(picture(settings), settings, raw, pods)
    if resource is VMS.resource:
        vm = VirtualMachine.salvage(raw, "")
        runners = [pod for pod in _pods_of(api, metadata) if pod.shape.runner]
        snapshot = picture(settings)
        if waiting := [pod for pod in runners if not pod.node]:
            return subjects.why_pods(snapshot, settings, waiting[:1]).after(
                f"Its pod {waiting[0].name} waits."
            )
        if runners:
            return subjects.why_running_vm(snapshot, settings, vm, runners[0])
        return subjects.why_unstarted(snapshot, raw, "It has no runner pod yet.")
    if resource is PODS.resource and (pod := read(PODS, raw)[0]):
        found = subjects.why_pods(picture(settings), settings, [pod])
        return found.after(f"{cause}.") if (cause := _standing_back(settings, pod)) else found
    request, problem = read(REQUESTS, raw)
    if request is None:
        return Diagnosis(state=f"Berth cannot read it: {problem}.", blocked=True)
    return subjects.why_request(picture(settings), settings, request)


def _standing_back(settings: Settings, pod: Pod) -> str:
    """Why the running Berth leaves this pod to kube-scheduler, if it does."""
    if pod.node or pod.scheduler != DEFAULT_SCHEDULER:
        return ""
    with ledger_of(settings) as store:
        return read_status(store).troubles.get(DEFAULT_SCHEDULER, "") if store else ""


def _pods_of(api: Api, owner: Json) -> list[Pod]:
    """Those that have not ended."""
    return [
        pod
        for raw in list_objects(api, PODS.resource, PODS.field_selector, namespace=owner["namespace"])
        if any(each["uid"] == owner["uid"] for each in raw["metadata"].get("ownerReferences", ()))
        and (pod := read(PODS, raw)[0])
    ]


def _print(page: Page, subject: str, found: Diagnosis) -> None:
    page.line(styled(subject, "bold"))
    page.prose(found.state, "  ", "yellow" if found.blocked else "green")
    if found.blockers:
        page.heading("What blocks it")
        counts = [counted(each.nodes, "node") for each in found.blockers]
        for count, each in zip(counts, found.blockers, strict=True):
            more = ", ..." if each.nodes > len(each.examples) else ""
            examples = f" ({', '.join(each.examples)}{more})" if each.examples else ""
            page.prose(each.reason + examples, f"  {count:{max(map(len, counts))}}  ")
    if found.holders:
        page.heading("Who holds the room")
        rows = [
            (
                each.name,
                ", ".join(f"{amount} {resource}" for resource, amount in each.amounts.items()),
                f"on {each.nodes[0] if len(each.nodes) == 1 else counted(len(each.nodes), 'node')}",
            )
            for each in found.holders
        ]
        page.table((), rows, "  ")
        if found.other_holders:
            page.line(f"  and {found.other_holders:,} more")
    if found.changes:
        page.heading("The smallest change that would let it in")
        for number, change in enumerate(found.changes):
            page.prose(change[0].lower() + change[1:] if number else change, "  Or " if number else "  ")
    elif found.blockers or found.holders:
        page.line()
        page.prose("No single change to its size, its constraints or the cluster's nodes would let it in.")
