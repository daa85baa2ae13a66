"""Reads the Lua scripts. A line `--include NAME` pulls in a shared file, once."""

import re
from functools import cache
from importlib.resources import files

_INCLUDE = re.compile(r"^--include (\S+)$", re.MULTILINE)


def read(name: str) -> str:
    return files("state").joinpath("lua", f"{name}.lua").read_text()


@cache
def source(name: str) -> str:
    """A script with the prelude and all that it includes."""
    included: set[str] = set()

    def expand(match: re.Match[str]) -> str:
        path = match[1] if "/" in match[1] else f"lib/{match[1]}"
        if path in included:
            return ""
        included.add(path)
        return _INCLUDE.sub(expand, read(path))

    return f"{read('lib/prelude')}return run(function()\n{_INCLUDE.sub(expand, read(name))}end)\n"
