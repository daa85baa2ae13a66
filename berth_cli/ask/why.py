"""`berth why`."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from berth.errors import UserError
from berth.kube.api import Api, Json
from berth.kube.watch import list_objects
from berth.model.gangs.membership import GangName, Source
from berth.model.kinds import GROUP_KINDS, JOBS, PODS, REQUESTS, VMS, read
from berth.model.pod import Pod, has_ended
from berth.model.resource import Resource
from berth.model.vm import VirtualMachine
from berth.policy.plans.workloads import gang_key
from berth.policy.why import subjects
from berth.policy.why.diagnosis import Diagnosis
from berth.scheduler_config import DEFAULT_SCHEDULER
from berth.settings import Settings
from berth.text import counted
from berth_cli.ask.output import Page, print_data, styled
from berth_cli.ask.site import cluster_of, ledger_of, namespace_of, picture, running_settings
from state.status import read_status

_SHORT_NAMES = {
    PODS.resource: ("pod", "po"),
    REQUESTS.resource: ("provreq", "provreqs", "request", "requests"),
    VMS.resource: ("vm", "vms", "neonvm"),
    JOBS.resource: ("job",),
}
_GANG_WORDS = ("gang", "gangs")
_GROUP_WORDS = ("podgroup", "podgroups", "pg")


def resource_named(word: str) -> Resource | None:
    """By any name that kubectl takes, such as `jobs.batch`."""
    for resource, short in _SHORT_NAMES.items():
        if word.lower().partition(".")[0] in (*short, resource.kind.lower(), resource.plural):
            return resource
    return None


def names_of(api: Api, word: str, namespace: str) -> list[str]:
    """What may follow this word and its slash."""
    if resource := resource_named(word):
        return [raw["metadata"]["name"] for raw in list_objects(api, resource, namespace=namespace)]
    return sorted({each.name for each in _gangs(_pods_in(api, namespace), _sources(word))})


def run(settings: Settings, target: str, namespace: str | None, form: str) -> None:
    word, _, name = target.partition("/")
    resource, sources = resource_named(word), _sources(word)
    if not (resource or sources) or not name.strip(".") or (resource and "/" in name):
        forms = "pod/NAME, job/NAME, gang/NAME, podgroup/NAME, provreq/NAME and vm/NAME"
        raise UserError(f'"{target}" is none of {forms}')
    short = _SHORT_NAMES[resource][0] if resource else "gang" if Source.NAME in sources else "podgroup"
    with cluster_of(settings) as api:
        namespace, settings = namespace_of(api, namespace), running_settings(settings)
        if resource is None:
            found = _diagnose_gang(api, settings, namespace, name, sources)
        else:
            raw = api.get(resource.path(namespace, name))
            found = _diagnose(api, settings, resource, raw) if raw else None
    if found is None:
        raise UserError(f'{short} "{name}" not found in namespace {namespace}')
    if form in ("json", "yaml"):
        print_data(found, form)
    else:
        _print(Page(), f"{short} {namespace}/{name}", found)


def _diagnose(api: Api, settings: Settings, resource: Resource, raw: Json) -> Diagnosis:
    metadata = raw["metadata"]
    if resource is REQUESTS.resource:
        request, problem = read(REQUESTS, raw)
        return subjects.why_request(picture(settings), settings, request) if request else _unreadable(problem)
    if resource is PODS.resource and has_ended(raw):
        return Diagnosis(state=f"It has ended: {raw['status']['phase']}.")
    around, snapshot = _pods_in(api, metadata["namespace"]), picture(settings)
    if resource is PODS.resource:
        pod, problem = read(PODS, raw)
        if pod is None:
            return _unreadable(problem)
        siblings = [each for each, owners in around if owners & _owners(raw)]
        found = subjects.why_pods(snapshot, settings, [pod], siblings + _fellows(around, [pod]))
        return found.after(f"{cause}.") if (cause := _standing_back(settings, pod)) else found
    pods = [pod for pod, owners in around if metadata["uid"] in owners]
    if resource is JOBS.resource:
        return subjects.why_job(snapshot, settings, raw, pods, _fellows(around, pods))
    runners = [pod for pod in pods if pod.shape.runner]
    if waiting := [pod for pod in runners if not pod.node]:
        found = subjects.why_pods(snapshot, settings, waiting[:1], _fellows(around, waiting))
        return found.after(f"Its pod {waiting[0].name} waits.")
    if runners:
        return subjects.why_running_vm(snapshot, settings, VirtualMachine.salvage(raw, ""), runners[0])
    return subjects.why_unstarted(snapshot, raw, "It has no runner pod yet.")


def _diagnose_gang(
    api: Api, settings: Settings, namespace: str, name: str, sources: Collection[Source]
) -> Diagnosis | None:
    """Of several gangs of that name, one that waits."""
    around = _pods_in(api, namespace)
    around.sort(key=lambda each: bool(each.pod.node))
    named = [each for each in _gangs(around, sources) if each.name == name] or [
        GangName(namespace, source, name)
        for source, kind in GROUP_KINDS.items()
        if source in sources and "/" not in name and api.serves(kind.resource)
        if api.get(kind.resource.path(namespace, name))
    ]
    if not named:
        return None
    pods = [pod for pod, _ in around if gang_key(pod.shape) == named[0].key]
    return subjects.why_gang(picture(settings), settings, named[0].key, pods)


def _unreadable(problem: str) -> Diagnosis:
    return Diagnosis(state=f"Berth cannot read it: {problem}.", blocked=True)


def _standing_back(settings: Settings, pod: Pod) -> str:
    """Why the running Berth leaves this pod to kube-scheduler, if it does."""
    if pod.node or pod.scheduler != DEFAULT_SCHEDULER:
        return ""
    with ledger_of(settings) as store:
        return read_status(store).troubles.get(DEFAULT_SCHEDULER, "") if store else ""


class _Owned(NamedTuple):
    pod: Pod
    owners: set[str]


def _pods_in(api: Api, namespace: str) -> list[_Owned]:
    """Those that have not ended."""
    found = list_objects(api, PODS.resource, PODS.field_selector, namespace=namespace)
    return [_Owned(pod, _owners(raw)) for raw in found if (pod := read(PODS, raw)[0])]


def _owners(raw: Json) -> set[str]:
    return {each["uid"] for each in raw["metadata"].get("ownerReferences", ())}


def _fellows(around: Sequence[_Owned], pods: Sequence[Pod]) -> list[Pod]:
    """The other members of the pods' gangs."""
    keys, known = {gang_key(pod.shape) for pod in pods} - {""}, {pod.uid for pod in pods}
    return [pod for pod, _ in around if gang_key(pod.shape) in keys and pod.uid not in known]


def _gangs(around: Sequence[_Owned], sources: Collection[Source]) -> list[GangName]:
    keys = dict.fromkeys(pod.shape.gang.key for pod, _ in around if pod.shape.gang)
    return [name for name in map(GangName.of, keys) if name.source in sources]


def _sources(word: str) -> list[Source]:
    """The sorts of gang that a TYPE names. `podgroups.scheduling.volcano.sh` names only Volcano's."""
    short, _, group = word.lower().partition(".")
    if short in _GANG_WORDS:
        return list(Source)
    kinds = GROUP_KINDS.items() if short in _GROUP_WORDS else ()
    return [source for source, kind in kinds if kind.resource.api_version.startswith(group)]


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
    elif found.blocked and (found.blockers or found.holders):
        page.line()
        page.prose("No single change to its size, its constraints or the cluster's nodes would let it in.")
