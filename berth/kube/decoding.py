"""Decodes the API server's JSON, in which users' opaque parts can hold what fast parsers refuse.

One such object must not make a whole list or watch unreadable. The models refuse to keep those parts.
"""

import json
import re
from typing import Any

import orjson

_DEEPEST = 300  # the server allows 10,000 levels, and Python's parsers about 1,000
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]')


def decode(data: bytes | memoryview) -> Any:
    """Raises `ValueError` for what is not JSON. What is nested too deep for any parser becomes null."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:  # also for half a surrogate pair, or a byte that is not UTF-8
        return json.loads(_shallow(str(data, errors="replace")))


def _shallow(text: str) -> str:
    kept, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        if token[0] in ("[", "{"):
            depth += 1
            if depth == _DEEPEST:
                kept.append(text[start : token.start()] + "null")
                start = len(text)
        elif token[0] in ("]", "}"):
            if depth == _DEEPEST:
                start = token.end()
            depth -= 1
    return "".join(kept) + text[start:]
