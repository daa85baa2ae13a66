"""`berth pods`."""

import time
from collections.abc import Sequence

from berth.errors import UserError
from berth.model.base import Part
from berth.model.quantity import Amounts
from berth.model.selectors import Selector
from berth.placement.snapshot import Snapshot
from berth.policy.overview.line import Waiting, line_of, unqueued
from berth.policy.overview.selecting import parse_selector
from berth.policy.overview.totals import listed
from berth.settings import Settings
from berth.text import duration
from berth_cli.ask.output import Cell, Page, note, print_data
from berth_cli.ask.site import (
    cluster_of,
    from_the_api,
    is_current,
    ledger_of,
    namespace_of,
    running_settings,
    why_not_current,
)
from state.changes import catch_up
from state.waiting import QueueReader

_HEADER = ("PLACE", "NAMESPACE", "NAME", "PODS", "PRIORITY", "WAITED", "ASKS", "REASON")


class Row(Part):
    place: int
    kind: str
    namespace: str
    name: str
    count: int
    pods: list[str]
    """The names of those that exist."""
    priority: int
    since: int
    asks: Amounts
    reason: str


def run(
    settings: Settings, names: Sequence[str], namespace: str | None, everywhere: bool, labels: str, form: str
) -> None:
    selector = parse_selector(labels)
    if not (everywhere or namespace):
        with cluster_of(settings) as api:
            namespace = namespace_of(api, None)
    snapshot, line = _line(running_settings(settings))
    where = "any namespace" if everywhere else f"namespace {namespace}"
    line = [row for row in line if everywhere or row.ref.namespace == namespace]
    if missing := sorted(set(names) - {name for row in line for name in _names(row)}):
        raise UserError(f'"{missing[0]}" does not wait in {where}')
    rows = [
        _row(snapshot, row)
        for row in (_selected(each, selector) for each in line if not names or _names(each) & set(names))
        if row
    ]
    if form in ("json", "yaml"):
        print_data(rows, form)
    elif rows:
        hidden = {"NAMESPACE": not everywhere, "ASKS": form != "wide"}
        columns = [number for number, title in enumerate(_HEADER) if not hidden.get(title)]
        Page().table(
            [_HEADER[n] for n in columns], [[cells[n] for n in columns] for cells in map(_cells, rows)]
        )
    else:
        note(f"nothing {'that matches ' if labels else ''}waits in {where}")


def _line(settings: Settings) -> tuple[Snapshot, list[Waiting]]:
    with ledger_of(settings) as store:
        if store and is_current(store):
            snapshot = catch_up(store, Snapshot(settings))
            return snapshot, line_of(snapshot, QueueReader().read(store))
        cause = why_not_current(store)
    snapshot, pods = from_the_api(settings, cause)
    return snapshot, line_of(snapshot, unqueued(snapshot, pods))


def _names(row: Waiting) -> set[str]:
    """Its own and its pods', each with its kind too, as the table has it."""
    named = [(row.ref.kind, row.ref.name), *(("pod", pod.name) for pod in row.pods)]
    return {form for kind, name in named for form in (name, f"{kind}/{name}")}


def _selected(row: Waiting, selector: Selector) -> Waiting | None:
    """With only the pods that the selector matches."""
    if not selector.match_expressions:
        return row
    if not (pods := [pod for pod in row.pods if selector.matches(pod.shape.labels)]):
        return None
    return row._replace(
        pods=pods, ref=row.ref._replace(name=pods[0].name) if row.ref.kind == "pod" else row.ref
    )


def _row(snapshot: Snapshot, row: Waiting) -> Row:
    return Row(
        place=row.place,
        **row.ref._asdict(),
        count=row.size,
        pods=[pod.name for pod in row.pods],
        priority=row.priority,
        since=int(row.since),
        asks=row.asks(snapshot),
        reason=row.reason,
    )


def _cells(row: Row) -> list[Cell]:
    waited, asks = duration(time.time() - row.since), listed(row.asks) or "-"
    return [
        row.place,
        row.namespace,
        f"{row.kind}/{row.name}",
        row.count,
        row.priority,
        waited,
        asks,
        row.reason,
    ]
