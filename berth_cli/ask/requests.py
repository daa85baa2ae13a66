"""`berth requests`."""

import time
from collections.abc import Sequence
from contextlib import suppress

from berth.errors import UserError
from berth.kube.watch import NotServed, list_objects
from berth.model.kinds import REQUESTS, read
from berth.model.requests.request import Request
from berth.policy.requests.summary import Summary, summarise
from berth.settings import Settings
from berth.text import duration
from berth_cli.ask.output import Cell, Page, note, print_data, styled
from berth_cli.ask.site import cluster_of, is_current, ledger_of, namespace_of, why_not_current
from state.queue import REQUEST_QUEUE
from state.reading import timers

_COLOURS = {"Booked": "green", "Waiting": "yellow", "Degraded": "yellow", "Failed": "red"}


def run(settings: Settings, names: Sequence[str], namespace: str | None, everywhere: bool, form: str) -> None:
    requests: list[Request] = []
    with cluster_of(settings) as api, suppress(NotServed):
        namespace = "" if everywhere else namespace_of(api, namespace)
        listed = list_objects(api, REQUESTS.resource, namespace=namespace)
        requests += filter(None, (read(REQUESTS, raw)[0] for raw in listed))
    where = f"namespace {namespace}" if namespace else "any namespace"
    if missing := sorted(set(names) - {each.name for each in requests}):
        raise UserError(f'provisioningrequest "{missing[0]}" not found in {where}')
    requests = sorted((each for each in requests if not names or each.name in names), key=lambda r: r.title)
    with ledger_of(settings) as store:
        due = timers(store, REQUEST_QUEUE, [r.uid for r in requests]) if store and is_current(store) else None
        cause = why_not_current(store) if due is None else ""
    summaries = [summarise(settings, each, (due or {}).get(each.uid)) for each in requests]
    if due is None and any(each.is_waiting for each in summaries):
        note(f"{cause}, so retries are not shown")
    if form in ("json", "yaml"):
        print_data(summaries, form)
    elif summaries:
        columns = slice(0 if everywhere else 1, None if form == "wide" else -1)
        header = ("NAMESPACE", "NAME", "CLASS", "STATE", "SLOTS USED", "NEXT RETRY", "AGE", "MESSAGE")
        Page().table(header[columns], [_row(each)[columns] for each in summaries])
    else:
        note(f"no requests in {where}")


def _row(summary: Summary) -> list[Cell]:
    used, retry = summary.slots_used, summary.next_retry_seconds
    return [
        summary.namespace,
        summary.name,
        summary.request_class.removesuffix(".autoscaling.x-k8s.io").removeprefix("best-effort-"),
        styled(summary.state, _COLOURS.get(summary.state, "")),
        f"{'-' if used is None else used}/{summary.pods}",
        "-" if retry is None else f"in {duration(retry)}",
        duration(time.time() - summary.created),
        summary.message,
    ]
