"""`berth history`."""

import math
import re
from collections.abc import Sequence
from datetime import datetime

from berth.errors import UserError
from berth.kube.credentials import load_credentials
from berth.model.base import timestamp
from berth.model.history import Entry, Ref, Topic
from berth.settings import Settings
from berth.text import duration
from berth_cli.ask.output import Cell, Page, note, print_data
from berth_cli.ask.site import ledger_of, no_berth
from state.history import reach, read_history

_KINDS = {
    "pod": ("po",),
    "job": (),
    "gang": ("podgroup", "podgroups", "pg"),
    "request": ("provreq", "provreqs", "provisioningrequest", "provisioningrequests"),
    "workload": ("wl",),
    "vm": ("virtualmachine", "virtualmachines", "neonvm"),
    "node": ("no",),
    "epoch": (),
}
_CLUSTER_WIDE = ("node", "epoch")
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_AMOUNT = r"([0-9]+(?:\.[0-9]+)?)([smhd])"


class Row(Entry):
    time: str


def run(
    settings: Settings,
    target: str,
    *,
    namespace: str | None,
    everywhere: bool,
    topics: Sequence[str],
    since: str | None,
    until: str | None,
    tail: int,
    form: str,
) -> None:
    about, wanted = _object(target) if target else None, _topics(topics)
    everywhere = everywhere or bool(about and about.kind in _CLUSTER_WIDE and not namespace)
    with ledger_of(settings) as store:
        if store is None:
            raise UserError(f"{no_berth(settings)}. The history is kept in Redis, and is lost with it")
        namespace = "" if everywhere or wanted == {Topic.REBUILD} else namespace or _own_namespace(settings)
        if about and about.kind not in _CLUSTER_WIDE:
            about = about.model_copy(update={"namespace": namespace})
        now = store.now()
        found = read_history(
            store,
            about=about,
            namespace=namespace,
            topics=wanted,
            since=_time("--since", since, now) if since else 0,
            until=_time("--until", until, now) if until else math.inf,
            limit=tail + 1 if tail >= 0 else None,
        )
        extent = reach(store)
    if 0 <= tail < len(found):
        note(f"these are the newest {tail:,}: --tail=-1 shows all")
        found.pop()
    if form in ("json", "yaml"):
        print_data([Row(**dict(each), time=timestamp(each.at)) for each in reversed(found)], form)
    elif found:
        _print(found[::-1], now, namespace, wide=form == "wide")
    else:
        where = f" in namespace {namespace}; -A looks in all" if namespace else ""
        note(f"nothing is recorded{where}")
    note(extent)


def _print(entries: Sequence[Entry], now: float, namespace: str, *, wide: bool) -> None:
    """A victim's preemptor may be in another namespace than the one asked for."""
    is_mixed = not namespace or any(each.object.namespace != namespace for each in entries)
    rows: list[list[Cell]] = [
        [
            each.object.namespace or "-",
            timestamp(each.at) if wide else duration(now - each.at),
            each.topic,
            each.reason,
            f"{each.object.kind}/{each.object.name}",
            each.message,
        ]
        for each in entries
    ]
    header = ("NAMESPACE", "TIME" if wide else "AGE", "TOPIC", "REASON", "OBJECT", "MESSAGE")
    first = 0 if is_mixed else 1
    Page().table(header[first:], [row[first:] for row in rows])


def _object(target: str) -> Ref:
    word, _, name = target.partition("/")
    for kind, others in _KINDS.items():
        if name and word.lower().partition(".")[0] in (kind, f"{kind}s", *others):
            return Ref(kind=kind, name=name)
    raise UserError(f'"{target}" is not TYPE/NAME, with one of these types: {", ".join(_KINDS)}')


def _topics(given: Sequence[str]) -> set[Topic]:
    try:
        return {Topic(word.strip().lower().removesuffix("s")) for each in given for word in each.split(",")}
    except ValueError:
        raise UserError(f'--topic is "{",".join(given)}": choose from {", ".join(Topic)}') from None


def _time(flag: str, text: str, now: float) -> float:
    """A time without a zone is local."""
    if re.fullmatch(f"(?:{_AMOUNT})+", text := text.strip()):
        return now - sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_AMOUNT, text))
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        cure = "write an age, such as 90m or 1d12h, or a time, such as 2026-03-01T22:00:00Z"
        raise UserError(f'{flag} is "{text}": {cure}') from None


def _own_namespace(settings: Settings) -> str:
    try:
        return load_credentials(settings.kubeconfig, settings.context).namespace
    except UserError as error:
        raise UserError(f"{error}. With -n or -A, the history needs no kubeconfig") from None
