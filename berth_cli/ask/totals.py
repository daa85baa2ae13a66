"""`berth nodes --by`: room summed by namespace, by pool or by a node label."""

from collections.abc import Collection

from berth.model.base import Part
from berth.policy.overview import totals
from berth.policy.overview.shares import HELD, NodeShares, Shares, Split
from berth_cli.ask.output import Cell, Page, note, print_data

_NAMESPACE = ("namespace", "namespaces", "ns")


class Total(Part):
    name: str
    resources: dict[str, dict[str, int | float]]


def print_totals(shares: Shares, nodes: Collection[NodeShares], by: str, form: str) -> None:
    parts: tuple[str, ...] = Split._fields[1:]
    if by in _NAMESPACE:
        by, parts, found = _NAMESPACE[0], HELD, totals.by_namespace(shares, nodes)
    else:
        resources = totals.resources_of(shares)
        found = {
            group: {name: split for name in resources if (split := totals.split_of(members, name)).total}
            for group, members in totals.grouped(nodes, by).items()
        }
    columns = (*parts, "total")
    if form in ("json", "yaml"):
        print_data([_total(name, own, columns) for name, own in found.items()], form)
        return
    rows: list[list[Cell]] = []
    for name, own in found.items():
        shown = [
            each for each in own if form == "wide" or each in ("cpu", "memory") or totals.is_device(each)
        ]
        for number, resource in enumerate(shown or own):
            amounts = (getattr(own[resource], column) for column in columns)
            figures = (totals.figure(resource, amount) if amount else "-" for amount in amounts)
            rows.append(["" if number else name or totals.NO_VALUE, resource, *figures])
    if rows:
        Page().table([title.upper() for title in (by.rpartition("/")[2], "resource", *columns)], rows)
    else:
        note("nobody holds any room" if nodes else "there are no such nodes")


def _total(name: str, own: dict[str, Split], columns: tuple[str, ...]) -> Total:
    figures = {resource: {each: getattr(split, each) for each in columns} for resource, split in own.items()}
    return Total(name=name, resources=figures)
