"""Turns the paths that a user gives into text, whatever program saved it."""

import codecs
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from berth.errors import UserError

STANDARD_INPUT = "-"
_SUFFIXES = (".json", ".yaml", ".yml")
_MARKS = {  # UTF-32's first, since one of them starts as UTF-16's does
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_END_OF_FILE = "\x1a"  # which `copy /a` appends


class File(NamedTuple):
    name: str
    text: str
    """Its lines end in a bare line feed."""

    def mistake(self, line: int, cause: str) -> UserError:
        if "\xa0" in self.written_at(line):  # invisible, so nothing else would lead the user to it
            cause += " (this line has a no-break space, as pasted from a web page: use a plain one)"
        return UserError(f"{self.name}:{line}: {cause}")

    def written_at(self, line: int) -> str:
        return "".join(self.text.split("\n", line)[line - 1 : line])

    def line_at(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1


def read_files(paths: Iterable[str], most_mib: int, *, recursive: bool = False) -> Iterator[File]:
    """A folder stands for the manifests directly in it or, if `recursive`, below it, as for kubectl."""
    for path in paths:
        try:
            if path == STANDARD_INPUT:
                yield _read("standard input", sys.stdin.buffer, most_mib)
            elif os.path.isdir(path):
                yield from read_files(_manifests_in(path, recursive), most_mib)
            else:
                with open(path, "rb") as stream:
                    _refuse_if_large(path, os.fstat(stream.fileno()).st_size, most_mib)
                    yield _read(path, stream, most_mib)
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from None


def subfolders(path: str) -> list[Path]:
    """The folders directly in it, but for hidden ones. None if it is no folder."""
    inside = Path(path).iterdir() if path != STANDARD_INPUT and os.path.isdir(path) else ()
    return sorted(each for each in inside if each.is_dir() and not each.name.startswith("."))


def _manifests_in(folder: str, recursive: bool) -> list[str]:
    found, unread, seen = list[Path](), [Path(folder)], set[Path]()
    while unread:
        if (here := unread.pop(0)).resolve() not in seen:  # links may lead to a folder twice, or in a circle
            seen.add(here.resolve())
            found += (
                each for each in here.iterdir() if each.suffix.lower() in _SUFFIXES and not each.is_dir()
            )
            unread += subfolders(str(here)) if recursive else ()
    if not found:
        hint = "; -R reads its subfolders" if not recursive and subfolders(folder) else ""
        raise UserError(f"{folder} holds no {', '.join(_SUFFIXES)} files{hint}")
    return sorted(map(str, found))


def _refuse_if_large(name: str, size: int, most_mib: int) -> None:
    if size > most_mib << 20:
        raise UserError(f"{name} is larger than the limit of {most_mib} MiB")


def _read(name: str, stream: BinaryIO, most_mib: int) -> File:
    data = bytearray()
    while chunk := stream.read(1 << 20):
        data += chunk
        _refuse_if_large(name, len(data), most_mib)
    # Files that were joined with `cat` have a byte-order mark at the start of each part.
    text = _decode(name, data).replace("\ufeff", "").rstrip(_END_OF_FILE)
    file = File(name, re.sub("\r+\n?", "\n", text) if "\r" in text else text)
    if found := _CONTROL.search(file.text):
        cause = f"control character {ord(found[0]):#04x}: this is not a YAML or JSON text"
        raise file.mistake(file.line_at(found.start()), cause)
    return file


def _decode(name: str, data: bytearray) -> str:
    encoding = next((encoding for mark, encoding in _MARKS.items() if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and data[:2].count(0) == 1:  # a manifest starts with an ASCII character
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8":
            raise UserError(f"{name} is damaged {encoding.upper()}, at byte {error.start}") from None
    # Some Windows code page. Which one does not matter: all that bears on placement is ASCII.
    return data.decode(errors="replace")
