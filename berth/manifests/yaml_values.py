"""Builds values from YAML as kubectl reads it, within bounds.

It works on the parser's events, without recursion, so that depth and aliases are counted before they cost
anything, and a List's items are handed on one by one.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml

from berth.errors import FieldPath, UserError
from berth.manifests.files import File

MOST_DEPTH = 100
TOO_DEEP = f"nested deeper than the limit of {MOST_DEPTH} levels"
MOST_ALIASED = 1_000_000
"""Values that one file's aliases may stand for."""

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS: dict[str, bool | None] = {"": None, "~": None} | {
    spelling: meaning
    for meaning, words in ((True, "true yes on"), (False, "false no off"), (None, "null"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(
    r"[-+]?(?:(?P<octal>0[0-7]{1,30})|0[xo][0-7]{1,30}|0x[0-9a-fA-F]{1,30}|0|[1-9][0-9_]{0,30})"
)
_FLOAT = re.compile(r"[-+]?(?:[0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,2})?")
_MERGE = "<<"


class Value(NamedTuple):
    document: int
    path: FieldPath
    value: Any


class _Built(NamedTuple):
    value: Any
    size: int = 1
    height: int = 0


@dataclass(slots=True)
class _Open:
    """A mapping or a list whose end has yet to come."""

    value: Any
    anchor: str | None
    key: str | None = None
    size: int = 1
    height: int = 0
    handed_on: int = 0


def yaml_values(file: File) -> Iterator[Value]:
    """Each document. Before it come those of its `items` that name their kind, which it then lacks."""
    try:
        yield from _Builder(file).values()
    except yaml.YAMLError as error:
        raise _syntax_mistake(file, error) from None


def line_of(text: str, document: int, path: FieldPath) -> int:
    """The line of the value at `path`, or of the nearest thing above it that is written out."""
    steps: list[Any] = []  # in a list the index, in a mapping the key, or None where a key comes next
    best, line = -1, 1
    try:
        for event in yaml.parse(text, _LOADER):
            if isinstance(event, yaml.DocumentEndEvent) and (document := document - 1) < 0:
                break
            if document or not isinstance(event, yaml.NodeEvent | yaml.CollectionEndEvent):
                continue
            is_key = bool(steps) and steps[-1] is None and isinstance(event, yaml.ScalarEvent)
            if is_key:
                steps[-1] = getattr(event, "value", "")
            if isinstance(event, yaml.CollectionEndEvent):
                steps.pop()
            elif len(steps) > best and tuple(steps) == path[: len(steps)]:
                best, line = len(steps), _line(event)
                if best == len(path):
                    break
            if isinstance(event, yaml.CollectionStartEvent):
                steps.append(None if isinstance(event, yaml.MappingStartEvent) else 0)
            elif steps and not is_key:
                steps[-1] = steps[-1] + 1 if isinstance(steps[-1], int) else None
    except yaml.YAMLError:
        pass  # JSON that is not also YAML: the nearest line so far will do
    return line


class _Builder:
    def __init__(self, file: File) -> None:
        self._file = file
        self._open: list[_Open] = []
        self._anchors: dict[str, _Built] = {}
        self._aliased = 0

    def values(self) -> Iterator[Value]:
        document, stack = 0, self._open
        event: Any
        for event in yaml.parse(self._file.text, _LOADER):
            sort = type(event)
            if sort is yaml.ScalarEvent:
                is_key = stack and stack[-1].key is None and type(stack[-1].value) is dict
                built, anchor = _Built(event.value if is_key else _scalar(event)), event.anchor
            elif sort is yaml.MappingStartEvent or sort is yaml.SequenceStartEvent:
                stack.append(_Open({} if sort is yaml.MappingStartEvent else [], event.anchor))
                self._check_depth(event, 0)
                continue
            elif sort is yaml.MappingEndEvent or sort is yaml.SequenceEndEvent:
                ended = stack.pop()
                built, anchor = _Built(self._merged(ended, event), ended.size, ended.height + 1), ended.anchor
            elif sort is yaml.AliasEvent:
                built, anchor = self._alias(event), None
            else:
                continue
            if anchor:
                self._anchors[anchor] = built
            if not stack:
                yield Value(document, (), built.value)
                document += 1
                self._anchors.clear()
            elif len(stack) == 2 and self._is_item(built.value):
                yield Value(document, ("items", stack[1].handed_on), built.value)
                stack[1].handed_on += 1
                stack[1].value.append(None)  # keeps the later items' numbers
            else:
                self._add(stack[-1], built, event)

    def _is_item(self, value: Any) -> bool:
        root, parent = self._open
        in_items = (
            root.key == "items" and type(parent.value) is list and len(parent.value) == parent.handed_on
        )
        return in_items and type(value) is dict and "kind" in value

    def _add(self, parent: _Open, built: _Built, event: yaml.Event) -> None:
        parent.size += built.size
        if built.height > parent.height:
            parent.height = built.height
        if type(parent.value) is list:
            parent.value.append(built.value)
        elif parent.key is not None:
            parent.value[parent.key], parent.key = built.value, None
        elif type(built.value) is not str:
            raise self._mistake(event, "a key must be text; if this is a template, render it first")
        elif built.value in parent.value:
            hint = "; put --- between documents" if len(self._open) == 1 else ""
            raise self._mistake(event, f'"{built.value}" is given twice{hint}')
        else:
            parent.key = built.value

    def _merged(self, ended: _Open, event: yaml.Event) -> Any:
        if type(ended.value) is list or _MERGE not in ended.value:
            return ended.value
        given = ended.value.pop(_MERGE)
        sources = given if isinstance(given, list) else [given]
        if not all(isinstance(source, dict) for source in sources):
            raise self._mistake(event, "the << above this line must merge mappings")
        return {key: value for source in (*reversed(sources), ended.value) for key, value in source.items()}

    def _alias(self, event: yaml.AliasEvent) -> _Built:
        built = self._anchors.get(event.anchor or "")
        if built is None:
            raise self._mistake(event, f"*{event.anchor} names no anchor that ends before it")
        self._aliased += built.size
        if self._aliased > MOST_ALIASED:
            raise self._mistake(event, f"aliases expand past the limit of {MOST_ALIASED:,} values")
        self._check_depth(event, built.height)
        return built

    def _check_depth(self, event: yaml.Event, below: int) -> None:
        if len(self._open) + below > MOST_DEPTH:
            raise self._mistake(event, TOO_DEEP)

    def _mistake(self, event: yaml.Event, cause: str) -> UserError:
        return self._file.mistake(_line(event), cause)


def _scalar(event: yaml.ScalarEvent) -> Any:
    text = event.value
    if event.style if event.tag is None else not event.tag.endswith((":int", ":float", ":bool", ":null")):
        return text
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "0123456789+-.":
        if number := _INTEGER.fullmatch(text):
            return int(text.replace("_", ""), 8 if number["octal"] else 0)
        if _FLOAT.fullmatch(text):
            return float(text)
    return text


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1


def _syntax_mistake(file: File, error: yaml.YAMLError) -> UserError:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        found = yaml.reader.Reader.NON_PRINTABLE.search(file.text)
        return file.mistake(file.line_at(found.start()) if found else 1, str(error).partition("\n")[0])
    line, column = error.problem_mark.line + 1, error.problem_mark.column
    written = file.written_at(line)
    indent = written[: len(written) - len(written.lstrip())]
    if "\t" in indent or written[column : column + 1] == "\t":
        return file.mistake(line, "a tab: YAML is indented with spaces only")
    if pasted := re.search("^ *\xa0", file.text, re.MULTILINE):
        return file.mistake(file.line_at(pasted.start()), "wrong indentation")
    if written.startswith("```"):
        return file.mistake(line, "a Markdown fence: remove the lines of backticks")
    if "nesting depth" in str(error.problem):  # the parser reads ahead, and may meet its own limit first
        return file.mistake(line, TOO_DEEP)
    if "{{" in written:
        return file.mistake(line, "this looks like a template: render it first")
    begun = error.context_mark.line + 1 if error.context_mark else line
    context = f" {error.context} from line {begun}" if begun != line else ""
    return file.mistake(line, f"not valid YAML at column {column + 1}: {error.problem}{context}")
