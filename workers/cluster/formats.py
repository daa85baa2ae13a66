"""Figures, names and times as the templates write them. All is plain text, which the templates escape."""

from datetime import UTC, datetime
from itertools import groupby

from berth.errors import UserError
from berth.policy.overview.names import Ref
from berth.policy.overview.shares import Split
from berth.policy.overview.totals import figure, group_of, is_device, listed
from berth.text import counted, duration

__all__ = ["Ref", "counted", "duration", "figure", "group_of", "groupby", "listed"]

PARTS = Split._fields[1:]
NONE = Split()
MEANINGS = {
    "running": "Held by pods and VMs that have a node",
    "booked": "Held for the pods of a ProvisioningRequest that have yet to come",
    "kept": "Kept for a replacement, a preemptor, a starving job or a VM's growth",
    "free": "Can be handed out now",
    "stranded": "The part of what is free that the cluster's usual pods could not use",
    "unavailable": "Idle on a node that is cordoned or not ready, or in a device that cannot be allocated",
}
_MOST_NOTCHES = 16


def segments(split: Split) -> list[tuple[str, str]]:
    """Each part that exists, and its width in percent. An overfilled node's bar is as long as any."""
    amounts = split._replace(free=split.free - split.stranded)[1:]
    whole = max(split.total, sum(amounts))
    return [(part, f"{100 * n / whole:.2f}") for part, n in zip(PARTS, amounts, strict=True) if n > 0]


def notches(resource: str, split: Split) -> int:
    """A few devices are drawn one by one."""
    return int(split.total) if is_device(resource) and 1 < split.total <= _MOST_NOTCHES else 1


def in_words(resource: str, split: Split) -> str:
    parts = zip(PARTS, split[1:], strict=True)
    return ", ".join(f"{figure(resource, amount)} {part}" for part, amount in parts if amount) or "none"


def idle(resource: str, split: Split) -> str:
    """What a node's tile says."""
    for part in ("free" if split.free > split.stranded else "stranded", "kept", "booked", "unavailable"):
        if amount := getattr(split, part):
            return f"{figure(resource, amount)} {part}"
    return "full"


def percent(part: float, whole: float) -> str:
    return f"{part / whole:.0%}" if whole else "-"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S")


def read_time(text: str) -> float:
    """In UTC, unless it names a zone."""
    try:
        time = datetime.fromisoformat(text)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        raise UserError(f'"{text}" is not a time such as 2026-03-01 22:00') from None
