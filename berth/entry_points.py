"""Finds the rules and scores that other installed packages offer."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, NamedTuple

from berth.errors import UserError
from berth.text import one_line

GROUP = "berth.plugins"


class Installed(NamedTuple):
    entry: EntryPoint
    loaded: Any
    """What the entry point names. `berth.placement.registry` checks it."""

    @property
    def package(self) -> str:
        return f"{self.entry.dist.name} {self.entry.dist.version}" if self.entry.dist else "no package"

    def broken(self, cause: str | BaseException) -> UserError:
        text = cause if isinstance(cause, str) else f"{type(cause).__name__}: {cause}"
        where = f"{self.entry.value}, from {self.package}"
        return UserError(one_line(f'the plugin "{self.entry.name}" ({where}) is broken: {text}'))


@cache
def installed() -> tuple[Installed, ...]:
    """In the order of their names, so that all replicas run them in the same order."""
    found = []
    for entry in sorted(entry_points(group=GROUP), key=lambda each: (each.name, each.value)):
        try:
            found.append(Installed(entry, entry.load()))
        except (Exception, SystemExit) as error:
            raise Installed(entry, None).broken(error) from None
    return tuple(found)


@cache
def kept_annotations() -> tuple[str, ...]:
    """The annotations that some plugin reads. The watcher drops all others."""
    return tuple(sorted({key for each in installed() for key in getattr(each.loaded, "annotations", ())}))


def cut_annotations(metadata: dict[str, Any]) -> dict[str, str]:
    given = metadata.get("annotations") or {}
    return {key: given[key] for key in kept_annotations() if key in given}
