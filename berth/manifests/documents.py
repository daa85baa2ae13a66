"""Finds the objects in a file: YAML documents or JSON values, with any List unpacked."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from berth.errors import FieldPath, Mistake, UserError
from berth.manifests.files import File
from berth.manifests.yaml_values import MOST_DEPTH, TOO_DEEP, line_of, yaml_values
from berth.model.base import Raw

_SPACE = re.compile(r"\s*")
_JSON_START = re.compile(r"\s*(?:[{\[]|/[/*])")
_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_BRACKET = re.compile(rf"{_STRING}|([{{\[])|([}}\]])")


class Place(NamedTuple):
    """Where an object is written. Its line is worked out only for a mistake."""

    file: File
    document: int = 0
    path: FieldPath = ()
    offset: int = 0
    """Where its JSON value starts."""

    def line(self, path: FieldPath = ()) -> int:
        within = line_of(self.file.text[self.offset :], self.document, self.path + path)
        return self.file.line_at(self.offset) + within - 1

    def below(self, *steps: str | int) -> "Place":
        return self._replace(path=self.path + steps)


class Document(NamedTuple):
    raw: Raw
    place: Place

    @property
    def title(self) -> str:
        metadata = self.raw.get("metadata")
        name = metadata.get("name") if isinstance(metadata, dict) else None
        return " ".join(part[:253] for part in (self.raw.get("kind"), name) if isinstance(part, str))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Gives a `Mistake` in this object its file and line."""
        try:
            yield
        except Mistake as mistake:
            field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in mistake.path)
            cause = ": ".join(filter(None, (self.title, field.removeprefix("."), mistake.cause)))
            raise self.place.file.mistake(self.place.line(mistake.path), cause) from None


def documents_in(file: File) -> Iterator[Document]:
    for place, value in _json_or_yaml(file) if _JSON_START.match(file.text) else _yaml(file):
        yield from _unpacked(place, value, {})


def _unpacked(place: Place, value: Any, implied: Raw) -> Iterator[Document]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _unpacked(place.below(index), item, implied)
    elif isinstance(value, dict) and "items" in value and str(value.get("kind", "List")).endswith("List"):
        # The API server's own lists, such as a PodList, leave out their items' kind.
        kind = str(value.get("kind", "")).removesuffix("List")
        implied = {"apiVersion": value.get("apiVersion"), "kind": kind} if kind else {}
        yield from _unpacked(place.below("items"), value["items"], implied)
    elif isinstance(value, dict) and value:
        yield Document(implied | value, place)
    elif value is not None and value != {}:
        cause = f"expected a Kubernetes object, and found {str(value)[:40]!r}"
        raise place.file.mistake(place.line(), cause)


def _yaml(file: File) -> Iterator[tuple[Place, Any]]:
    return ((Place(file, document, path), value) for document, path, value in yaml_values(file))


def _json_or_yaml(file: File) -> list[tuple[Place, Any]]:
    """What starts like JSON may have comments, or be YAML in its flow style."""
    try:
        return list(_json(file))
    except json.JSONDecodeError:
        bare = file._replace(text=_COMMENT.sub(lambda m: m[1] or "\n" * m[0].count("\n"), file.text))
    try:
        return list(_json(bare))
    except json.JSONDecodeError as error:
        failure = file.mistake(error.lineno, f"not valid JSON at column {error.colno}: {error.msg}")
    is_json = re.match(r'[\s{\[]*"', bare.text) and not re.search(r"^(---|#)", file.text, re.MULTILINE)
    try:
        return list(_yaml(bare if is_json else file))
    except UserError:
        if is_json:
            raise failure from None
        raise


class _Twice(Exception):
    """A key is repeated."""


def _json(file: File) -> Iterator[tuple[Place, Any]]:
    """One value after another, as `jq` and several `kubectl -o json` write them."""
    _check_depth(file)
    decoder = json.JSONDecoder(object_pairs_hook=_mapping, parse_constant=str, parse_int=_integer)
    text, offset = file.text, 0
    while (space := _SPACE.match(text, offset)) and space.end() < len(text):
        place = Place(file, offset=space.end())
        try:
            value, offset = decoder.raw_decode(text, place.offset)
        except _Twice:
            list(yaml_values(file._replace(text="\n" * (place.line() - 1) + text[place.offset :])))
            raise file.mistake(place.line(), "a key is given twice") from None
        yield place, value


def _mapping(pairs: list[tuple[str, Any]]) -> Raw:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise _Twice
    return mapping


def _integer(text: str) -> int | str:
    return int(text) if len(text) < 32 else text


def _check_depth(file: File) -> None:
    depth = 0
    for token in _BRACKET.finditer(file.text):
        if token.lastindex and (depth := depth + (1 if token.lastindex == 1 else -1)) > MOST_DEPTH:
            raise file.mistake(file.line_at(token.start()), TOO_DEEP)
