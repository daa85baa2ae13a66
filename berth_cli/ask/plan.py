"""`berth plan`. Standard output is the plan alone; what is said of the input goes to standard error."""

import re
from collections import Counter
from collections.abc import Sequence

from berth.errors import Mistake, UserError
from berth.manifests.documents import Document
from berth.manifests.files import STANDARD_INPUT
from berth.model.base import Slim
from berth.model.kinds import KINDS, NODES, PODS, STORAGE_CLASSES, Kind, Reading
from berth.placement.snapshot import Snapshot
from berth.policy.plans.plan import Outcome, Plan, make_plan
from berth.policy.plans.unseen import UnseenKinds
from berth.policy.plans.workloads import Workload, is_workload, workload_of
from berth.policy.room import counted
from berth.policy.survey import survey
from berth.settings import Settings
from berth_cli.ask.output import Cell, Page, note, print_data, styled
from berth_cli.ask.site import cluster_of, listed, namespace_of, with_running_profiles
from berth_cli.manifests.objects import Reader, reading_of

MOST_WORKLOAD_MIB = 64
MOST_CLUSTER_MIB = 1024
MOST_PLANNED_PODS = 150_000
_NODES_SHOWN = 3
_NAME = re.compile(r"[a-z0-9][-a-z0-9.]{0,252}")


def run(
    settings: Settings, paths: Sequence[str], saved: Sequence[str], namespace: str | None, form: str
) -> bool:
    """Whether everything fits."""
    if [*paths, *saved].count(STANDARD_INPUT) > 1:
        raise UserError("standard input can be read only once: name a file for the other")
    if saved:
        documents = _documents(paths, namespace or "default")
        readings, unseen = _saved_cluster(saved)
    else:
        settings = with_running_profiles(settings)
        with cluster_of(settings) as api:
            documents = _documents(paths, namespace_of(api, namespace))
            readings, unseen = listed(api, KINDS.values())
    # The files' other objects, such as a LimitRange or a PodTemplate, count as if they were applied first.
    added = [
        each for document in documents if not is_workload(document.raw) and (each := reading_of(document))
    ]
    snapshot, waiting = survey([*readings, *added], settings)
    if waiting:
        note(f"left out {counted(len(waiting), 'pod')} in the cluster that no node has yet")
    if absent := sorted({hold.node for hold in snapshot.holds.values()} - snapshot.objects(NODES).keys()):
        note(f"pods are bound to {counted(len(absent), 'node')} that the cluster lacks, such as {absent[0]}")
    if snapshot.objects(STORAGE_CLASSES):
        unseen = [kind for kind in unseen if kind is not STORAGE_CLASSES]
    plan = make_plan(snapshot, _workloads(snapshot, documents, UnseenKinds(unseen)))
    if form in ("json", "yaml"):
        print_data(plan, form)
    else:
        _print(Page(), plan, wide=form == "wide")
    return plan.fits


def _documents(paths: Sequence[str], namespace: str) -> list[Document]:
    reader = Reader(namespace, MOST_WORKLOAD_MIB)
    documents = list(reader.read(paths))
    _note_skipped("not planned", reader)
    if not any(is_workload(each.raw) for each in documents):
        names = ", ".join("standard input" if path == STANDARD_INPUT else path for path in paths)
        raise UserError(
            f"{names}: no Pod, Deployment, StatefulSet, Job, VirtualMachine or ProvisioningRequest"
        )
    seen: dict[tuple[str, ...], Document] = {}
    for document in documents:
        raw, metadata = document.raw, document.raw["metadata"]
        first = seen.setdefault((raw["kind"], metadata["namespace"], metadata["name"]), document)
        if first is not document and metadata["name"] != metadata.get("generateName"):
            with document.blamed():
                raise Mistake((), f"it is also defined at {first.place.file.name}:{first.place.line()}")
    return documents


def _note_skipped(lead: str, reader: Reader) -> None:
    if reader.skipped:
        note(f"{lead}: {', '.join(f'{count} {kind}' for kind, count in sorted(reader.skipped.items()))}")


def _saved_cluster(paths: Sequence[str]) -> tuple[list[Reading], list[Kind[Slim]]]:
    """Its objects, and the kinds that it has none of."""
    reader = Reader("default", MOST_CLUSTER_MIB)
    found = map(reading_of, reader.read(paths))
    readings = list({(each.kind, each.key): each for each in found if each}.values())
    _note_skipped("not used from the saved cluster", reader)
    seen = {each.kind for each in readings}
    if NODES not in seen:
        raise UserError(
            f"{', '.join(paths)}: no Node; save the output of `kubectl get nodes,pods -A -o yaml`"
        )
    if PODS not in seen:
        note("the saved cluster has no pods, so its nodes count as empty")
    return readings, [kind for kind in KINDS.values() if kind not in seen]


def _workloads(
    snapshot: Snapshot, documents: Sequence[Document], unseen_kinds: UnseenKinds
) -> list[Workload]:
    workloads, pods, titles = [], 0, Counter[str]()
    for document in documents:
        if is_workload(document.raw):
            titles[document.title] += 1
            with document.blamed():
                workloads.append(workload_of(snapshot, document.raw, unseen_kinds, titles[document.title]))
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
