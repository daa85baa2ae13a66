"""Prints as kubectl does: plain columns, or JSON or YAML. Names and messages are never read as markup.

Only on a terminal is anything wrapped or coloured, so what goes into a pipe never depends on the window.
"""

import json
import os
import sys
import textwrap
from collections.abc import Sequence
from enum import Enum
from typing import Any

import yaml
from pydantic import BaseModel
from pydantic.alias_generators import to_camel
from rich.console import Console
from rich.text import Text

from berth.text import one_line

Cell = str | int | Text
_GAP = "  "


class Page:
    def __init__(self) -> None:
        self._console = Console(color_system=None if os.environ.get("NO_COLOR") else "auto", soft_wrap=True)
        self.width = self._console.width if sys.stdout.isatty() else sys.maxsize
        self.has_unicode = self._console.encoding.startswith("utf")

    def line(self, *parts: Cell) -> None:
        text = Text.assemble(*map(_text, parts))
        text.rstrip()
        if self._console.color_system:
            self._console.print(text)
        else:
            encoding = self._console.encoding
            print(text.plain.encode(encoding, "backslashreplace").decode(encoding))

    def heading(self, title: str) -> None:
        self.line()
        self.line(styled(title, "bold"))

    def prose(self, text: str, lead: Cell = "", style: str = "") -> None:
        """Later lines are indented as far as `lead` reaches."""
        indent = _text(lead).cell_len
        width = max(self.width - indent, 20)
        lines = textwrap.wrap(one_line(text), width, break_long_words=False, break_on_hyphens=False)
        for number, line in enumerate(lines):
            self.line(" " * indent if number else lead, styled(line, style))

    def table(self, header: Sequence[str], rows: Sequence[Sequence[Cell]], indent: str = "") -> None:
        """The last column wraps, where a terminal leaves it room to."""
        cells = [[_text(cell) for cell in row] for row in rows]
        if header:
            cells.insert(0, [styled(title, "bold") for title in header])
        widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
        for *first, last in cells:
            lead = Text(indent)
            for cell, width in zip(first, widths, strict=False):
                lead.append_text(cell).append(" " * (width - cell.cell_len) + _GAP)
            if (
                lead.cell_len + last.cell_len > self.width
                and not last.spans
                and self.width - lead.cell_len >= 20
            ):
                self.prose(last.plain, lead, str(last.style))
            else:
                self.line(lead, last)


def styled(text: str, style: str) -> Text:
    return Text(one_line(text), style=style)


def note(text: str) -> None:
    print(f"note: {one_line(text)}", file=sys.stderr)


def print_data(data: BaseModel | Sequence[BaseModel], form: str) -> None:
    """A list goes under `items`."""
    plain = _plain(data) if isinstance(data, BaseModel) else {"items": _plain(list(data))}
    print(
        json.dumps(plain, indent=2) if form == "json" else yaml.safe_dump(plain, sort_keys=False).rstrip("\n")
    )


def _plain(value: Any) -> Any:
    """Fields get Kubernetes-style names; the keys of mappings are data, and stay."""
    if isinstance(value, BaseModel):
        return {to_camel(name): _plain(field) for name, field in value}
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value


def _text(cell: Cell) -> Text:
    return cell if isinstance(cell, Text) else Text(one_line(str(cell)))
