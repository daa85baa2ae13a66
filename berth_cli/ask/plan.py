"""`berth plan`. Standard output is the plan alone; what is said of the input goes to standard error."""

import re
from collections import Counter
from collections.abc import Sequence

from berth.errors import Mistake, UserError
from berth.manifests.documents import Document
from berth.manifests.files import STANDARD_INPUT, subfolders
from berth.model.base import Slim
from berth.model.gangs.membership import GangName
from berth.model.kinds import GROUP_KINDS, KINDS, NODES, PODS, STORAGE_CLASSES, UNSERVED, Kind, Reading
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import OverTime, time_limit
from berth.policy.plans.plan import Outcome, Plan, make_plan, needed_order, preemptors
from berth.policy.plans.unseen import UnseenKinds
from berth.policy.plans.workloads import WORKLOAD_VERSIONS, Workload, gang_key, is_workload, workload_of
from berth.policy.requests.quota import has_quota
from berth.policy.survey import survey
from berth.settings import Settings
from berth.text import counted
from berth_cli.ask.output import Cell, Page, note, print_data, styled
from berth_cli.ask.runtimes import Runtimes
from berth_cli.ask.site import cluster_of, kept_in_the_ledger, listed, namespace_of, running_settings
from berth_cli.manifests.objects import MOST_CLUSTER_MIB, Reader, reading_of

MOST_WORKLOAD_MIB = 64
MOST_PLANNED_PODS = 150_000
_NODES_SHOWN = 3
_MOST_NAMED = 10
_PREEMPTION_SECONDS = 5
_NAME = re.compile(r"[a-z0-9][-a-z0-9.]{0,252}")


def run(
    settings: Settings,
    paths: Sequence[str],
    saved: Sequence[str],
    namespace: str | None,
    form: str,
    *,
    recursive: bool = False,
) -> bool:
    """Whether everything fits."""
    if [*paths, *saved].count(STANDARD_INPUT) > 1:
        raise UserError("standard input can be read only once: name a file for the other")
    runtimes = Runtimes(None if saved else settings)
    if saved:
        documents = _documents(paths, namespace or "default", recursive)
        readings, unseen = _saved_cluster(saved, runtimes, recursive)
    else:
        settings = running_settings(settings)
        with cluster_of(settings) as api:
            documents = _documents(paths, namespace_of(api, namespace), recursive)
            readings, unseen = listed(api, KINDS.values())
    # The files' other objects, such as a LimitRange or a PodTemplate, count as if they were applied first.
    others = runtimes.taken_from(document for document in documents if not is_workload(document.raw))
    added = [each for document in others if (each := reading_of(document))]
    snapshot, waiting = survey([*readings, *added], settings)
    for hold in () if saved else kept_in_the_ledger(settings):
        if hold.id not in snapshot.holds:
            snapshot.put_hold(hold)
    if waiting := [pod for pod in waiting if pod.uid not in snapshot.holds]:
        note(f"left out {counted(len(waiting), 'pod')} in the cluster that no node has yet")
    if absent := sorted({hold.node for hold in snapshot.holds.values()} - snapshot.objects(NODES).keys()):
        note(f"pods are bound to {counted(len(absent), 'node')} that the cluster lacks, such as {absent[0]}")
    if snapshot.objects(STORAGE_CLASSES):
        unseen = [kind for kind in unseen if kind is not STORAGE_CLASSES]
    unseen = [*unseen, *(kind for kind in GROUP_KINDS.values() if kind.name in snapshot.objects(UNSERVED))]
    workloads = _workloads(snapshot, documents, UnseenKinds(unseen), runtimes)
    _note_empty_groups(added, workloads)
    _note_quotas(snapshot, workloads)
    plan = make_plan(snapshot, workloads)
    if plan.fits and (order := needed_order(snapshot, workloads)):
        titles = _titles(order)
        note(f"created in the order of the files, they may not all fit: create them in the order {titles}")
    if not plan.fits:
        _note_preemptors(snapshot, workloads)
    if form in ("json", "yaml"):
        print_data(plan, form)
    else:
        _print(Page(), plan, wide=form == "wide")
    return plan.fits


def _documents(paths: Sequence[str], namespace: str, recursive: bool) -> list[Document]:
    reader = Reader(namespace, MOST_WORKLOAD_MIB, recursive=recursive)
    documents = list(reader.read(paths))
    if unplannable := reader.unplannable:
        places = [
            f"{each.title} at {each.place.file.name}:{each.place.line()}"
            for each in unplannable[:_MOST_NAMED]
        ]
        raise UserError(
            f"cannot count the pods of {_some(places, len(unplannable))}: "
            "leave each out, or give a Job or Deployment of the same size in its place"
        )
    _note_skipped("not planned", reader, () if recursive else paths)
    if not any(is_workload(each.raw) for each in documents):
        names = ", ".join("standard input" if path == STANDARD_INPUT else path for path in paths)
        raise UserError(f"{names}: no {', '.join(list(WORKLOAD_VERSIONS)[:-1])} or ProvisioningRequest")
    seen: dict[tuple[str, ...], Document] = {}
    for document in documents:
        raw, metadata = document.raw, document.raw["metadata"]
        first = seen.setdefault(
            (raw["apiVersion"], raw["kind"], metadata["namespace"], metadata["name"]), document
        )
        if first is not document and metadata["name"] != metadata.get("generateName"):
            with document.blamed():
                raise Mistake((), f"it is also defined at {first.place.file.name}:{first.place.line()}")
    return documents


def _some(names: Sequence[str], count: int = 0) -> str:
    more = (count or len(names)) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _titles(workloads: Sequence[Workload]) -> str:
    return _some([f"{each.kind} {each.request.name}" for each in workloads])


def _note_quotas(snapshot: Snapshot, workloads: Sequence[Workload]) -> None:
    namespaces = sorted({each.request.namespace for each in workloads})
    if limited := [name for name in namespaces if has_quota(snapshot, name)]:
        note(f"ResourceQuotas are not checked, and may refuse pods that fit, in {_some(limited)}")


def _note_preemptors(snapshot: Snapshot, workloads: Sequence[Workload]) -> None:
    try:
        with time_limit(_PREEMPTION_SECONDS):
            found = preemptors(snapshot, workloads)
    except OverTime:
        note("only free room is counted: what does not fit may preempt pods of lower priority")
        return
    if found:
        note(f"only free room is counted: {_titles(found)} may get more by preempting pods of lower priority")


def _note_empty_groups(added: Sequence[Reading], workloads: Sequence[Workload]) -> None:
    keys = {gang_key(each.shape) for workload in workloads for each in workload.sets} - {""}
    joined = {(GROUP_KINDS.get(name.source), name.title) for name in map(GangName.of, keys)}
    for kind, key, _ in added:
        if kind in GROUP_KINDS.values() and (kind, key) not in joined:
            note(f"no pod in the files names PodGroup {key}, so no room is planned for it")


def _note_skipped(lead: str, reader: Reader, shallow: Sequence[str]) -> None:
    """`shallow` are the paths that were read without their subfolders."""
    if reader.skipped:
        note(f"{lead}: {', '.join(f'{count} {kind}' for kind, count in sorted(reader.skipped.items()))}")
    if folders := [str(each) for path in shallow for each in subfolders(path)]:
        note(f"{lead}: {counted(len(folders), 'subfolder')} ({_some(folders)}); -R reads subfolders too")


def _saved_cluster(
    paths: Sequence[str], runtimes: Runtimes, recursive: bool
) -> tuple[list[Reading], list[Kind[Slim]]]:
    """Its objects, and the kinds that it has none of."""
    reader = Reader("default", MOST_CLUSTER_MIB, recursive=recursive)
    found = map(reading_of, runtimes.taken_from(reader.read(paths)))
    readings = list({(each.kind, each.key): each for each in found if each}.values())
    _note_skipped("not used from the saved cluster", reader, () if recursive else paths)
    seen = {each.kind for each in readings}
    if NODES not in seen:
        raise UserError(
            f"{', '.join(paths)}: no Node; save the output of `kubectl get nodes,pods -A -o yaml`"
        )
    if PODS not in seen:
        note("the saved cluster has no pods, so its nodes count as empty")
    return readings, [kind for kind in KINDS.values() if kind not in seen]


def _workloads(
    snapshot: Snapshot, documents: Sequence[Document], unseen_kinds: UnseenKinds, runtimes: Runtimes
) -> list[Workload]:
    workloads, pods, titles = [], 0, Counter[str]()
    for document in documents:
        if is_workload(document.raw):
            titles[document.title] += 1
            with document.blamed():
                workloads.append(
                    workload_of(snapshot, document.raw, unseen_kinds, titles[document.title], runtimes.find)
                )
                if (pods := pods + workloads[-1].size) > MOST_PLANNED_PODS:
                    raise Mistake((), f"with this, the plan passes its limit of {MOST_PLANNED_PODS:,} pods")
            if not _NAME.fullmatch(document.raw["metadata"]["name"]):
                note(f"{document.title}: the API server takes only names of a-z, 0-9, '-' and '.'")
            if any(0 < each.shape.requests.get("memory", 0) < 1 << 20 for each in workloads[-1].sets):
                note(f"{document.title} asks for under 1Mi of memory: 512m is half a byte, 512Mi is usual")
    for text in sorted(unseen_kinds.notes):
        note(text)
    return workloads


def _print(page: Page, plan: Plan, *, wide: bool) -> None:
    page.table(
        ("NAMESPACE", "WORKLOAD", "FITS", "PODS", "WHERE"), [_row(each, wide) for each in plan.workloads]
    )
    page.line()
    for each in plan.workloads:
        if not each.fits:
            whole = " It takes room for all or for none." if each.fitting and not each.nodes else ""
            page.prose(f"{_title(each)} in {each.namespace}: {each.reason}.{whole}")
    if plan.fits:
        page.prose(f"Everything fits: {counted(plan.pods, 'pod')}.", style="green")
        return
    page.line()
    page.prose(f"No room for {plan.pods - plan.fitting:,} of {counted(plan.pods, 'pod')}.", style="red")
    for nodes in plan.missing_nodes:
        size = ", ".join(f"{amount} {resource}" for resource, amount in nodes.allocatable.items())
        page.prose(f"Missing: {counted(nodes.count, 'node')} like {nodes.like} ({size}).")
    if plan.unplaceable:
        page.prose(f"More nodes like the cluster's own would not help {counted(plan.unplaceable, 'pod')}.")


def _row(outcome: Outcome, wide: bool) -> list[Cell]:
    places = [name if count == 1 else f"{name} ({count})" for name, count in outcome.nodes.items()]
    if not wide and len(places) > _NODES_SHOWN + 1:
        places[_NODES_SHOWN:] = [f"{len(places) - _NODES_SHOWN:,} more"]
    fits = styled("yes", "green") if outcome.fits else styled("no", "red")
    return [
        outcome.namespace,
        _title(outcome),
        fits,
        f"{outcome.fitting}/{outcome.pods}",
        ", ".join(places) or "-",
    ]


def _title(outcome: Outcome) -> str:
    short = {"ProvisioningRequest": "provreq", "VirtualMachine": "vm"}
    return f"{short.get(outcome.kind, outcome.kind.lower())}/{outcome.name}"
