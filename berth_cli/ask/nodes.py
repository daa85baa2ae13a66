"""`berth nodes`."""

from collections.abc import Sequence
from itertools import accumulate

from rich.text import Text

from berth.errors import UserError
from berth.model.base import Part
from berth.model.kinds import CLAIM_TEMPLATES, CLAIMS, DEVICE_CLASSES, NODES, PODS, REQUESTS, SLICES, VMS
from berth.model.quantity import rough
from berth.placement.stranding.report import Stranded, scarce_resources, stranded, summed
from berth.policy.overview.selecting import parse_selector
from berth.policy.overview.shares import NodeShares
from berth.policy.overview.totals import by_interest, holders, listed, shares_of
from berth.policy.room import NodeRoom, Room, node_rooms
from berth.settings import Settings
from berth_cli.ask.output import Cell, Page, note, print_data, styled
from berth_cli.ask.site import picture, running_settings
from berth_cli.ask.totals import print_totals

_BAR = 20
_PARTS = {
    "used": ("█#", "blue"),
    "booked": ("▓=", "magenta"),
    "buffered": ("▒+", "yellow"),
    "free": ("·.", "dim"),
}
"""Each part's characters, in Unicode and in ASCII, and its colour."""
_HEADER = ("NAME", "RESOURCE", "", "USED", "BOOKED", "BUFFER", "FREE")
_FIGURES = 32  # the columns that the four amounts take at most


class NodeReport(NodeRoom):
    stranded: dict[str, float]
    """For each scarce resource that the node has."""


class HolderReport(Part):
    kind: str
    namespace: str
    name: str
    part: str
    state: str
    priority: int
    amounts: dict[str, int | float]


class NamedNodeReport(NodeReport):
    holders: list[HolderReport]


def run(settings: Settings, names: Sequence[str], labels: str, by: str | None, form: str) -> None:
    selector, settings = parse_selector(labels), running_settings(settings)
    counts_devices = names or by or scarce_resources(settings)
    devices = (CLAIMS, CLAIM_TEMPLATES, DEVICE_CLASSES, SLICES) if counts_devices else ()
    snapshot = picture(settings, (NODES, PODS, REQUESTS, VMS, *devices))
    known = snapshot.objects(NODES)
    if missing := sorted(set(names) - known.keys()):
        raise UserError(f'node "{missing[0]}" not found')
    chosen = {name for name in names or known if selector.matches(known[name].labels)}
    if by:
        shares = shares_of(snapshot)
        print_totals(shares, [shares.nodes[name] for name in chosen], by, form)
        return
    nodes, scarce = [node for node in node_rooms(snapshot) if node.name in chosen], stranded(snapshot)
    held = {node.name: _holders(shares_of(snapshot).nodes[node.name]) for node in nodes if names}
    if form in ("json", "yaml"):
        print_data([_reported(node, scarce, held.get(node.name)) for node in nodes], form)
    elif nodes:
        _print(Page(), nodes, wide=form == "wide")
        for resource, by_node in scarce.items():
            _print_stranded(Page(), resource, {n.name: by_node[n.name] for n in nodes if n.name in by_node})
        for name, own in held.items():
            _print_holders(Page(), name, own)
    else:
        note("no node has those labels" if known else "the cluster has no nodes")


def _reported(
    node: NodeRoom, scarce: dict[str, dict[str, Stranded]], held: list[HolderReport] | None
) -> NodeReport:
    own = {name: by_node[node.name].stranded for name, by_node in scarce.items() if node.name in by_node}
    report = NodeReport(**dict(node), stranded=own)
    return report if held is None else NamedNodeReport(**dict(report), holders=held)


def _holders(shares: NodeShares) -> list[HolderReport]:
    return [
        HolderReport(
            **each.ref._asdict(),
            part=each.part,
            state=each.state,
            priority=each.holdings[0].hold.pod.shape.priority,
            amounts=dict(each.amounts),
        )
        for each in holders(shares.holdings, min(shares.resources, key=by_interest, default=""))
    ]


def _print_holders(page: Page, node: str, held: Sequence[HolderReport]) -> None:
    page.heading(f"Who holds {node}" if held else f"Nobody holds {node}")
    rows: list[list[Cell]] = [
        [each.namespace, f"{each.kind}/{each.name}", each.state, each.priority, listed(each.amounts) or "-"]
        for each in held
    ]
    if rows:
        page.table(("NAMESPACE", "NAME", "STATE", "PRIORITY", "HOLDS"), rows)


def _print_stranded(page: Page, resource: str, by_node: dict[str, Stranded]) -> None:
    free, unusable = map(_tenths, summed(by_node))
    page.heading(f"{resource}: {unusable} stranded, of {free} free")
    if rows := [[name, *map(_tenths, each)] for name, each in by_node.items() if round(each.stranded, 1)]:
        page.table(("NAME", "FREE", "STRANDED"), rows)


def _tenths(amount: float) -> str:
    return f"{amount:,.1f}".removesuffix(".0")


def _print(page: Page, nodes: Sequence[NodeRoom], *, wide: bool) -> None:
    shown = [
        (node, {name: room for name, room in node.resources.items() if wide or _matters(name, room)})
        for node in nodes
    ]
    titles = {node.name: " ".join([node.name, *(f"({mark})" for mark in node.marks)]) for node in nodes}
    longest = max(len(name) for _, rooms in shown for name in rooms)
    spare = page.width - max(map(len, titles.values())) - longest - _FIGURES - 4
    if spare < _BAR // 2:  # the names get lines of their own
        _print_narrow(page, [(titles[node.name], rooms) for node, rooms in shown], longest)
    else:
        rows: list[list[Cell]] = [
            [
                "" if number else titles[node.name],
                name,
                _bar(page, room, min(spare, _BAR)),
                *_figures(name, room),
            ]
            for node, rooms in shown
            for number, (name, room) in enumerate(rooms.items())
        ]
        page.table(_HEADER, rows)
    page.line()
    page.line(*(cell for part in _PARTS for cell in (_stretch(page, part, 1), f" {part}   ")))


def _print_narrow(page: Page, nodes: Sequence[tuple[str, dict[str, Room]]], longest: int) -> None:
    def line(name: str, bar: Cell, figures: Sequence[str], style: str = "") -> None:
        page.line(f"  {name:{longest}}  ", bar, styled("".join(f"  {each:6}" for each in figures), style))

    line("", " " * _BAR, _HEADER[3:], "bold")
    for title, rooms in nodes:
        page.line(title)
        for name, room in rooms.items():
            line(name, _bar(page, room, _BAR), _figures(name, room))


def _matters(resource: str, room: Room) -> bool:
    """Pod slots and disk matter only once they are nearly gone."""
    return resource in ("cpu", "memory") or "/" in resource or room.free * 10 <= room.total


def _figures(resource: str, room: Room) -> list[str]:
    return [rough(resource, value) if (value := getattr(room, part)) else "-" for part in _PARTS]


def _bar(page: Page, room: Room, width: int) -> Text:
    """Any part that exists gets a character, however small it is."""
    amounts = {part: value for part in _PARTS if (value := getattr(room, part)) > 0} or {"free": 1}
    whole, shared = sum(amounts.values()), width - len(amounts)
    ends = [round(shared * so_far / whole) for so_far in accumulate(amounts.values(), initial=0)]
    return Text.assemble(*(_stretch(page, part, 1 + ends[i + 1] - ends[i]) for i, part in enumerate(amounts)))


def _stretch(page: Page, part: str, length: int) -> Text:
    characters, colour = _PARTS[part]
    return Text(characters[not page.has_unicode] * length, style=colour)
