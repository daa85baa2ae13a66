"""Copies of Berth with protections taken out, which the checker must catch."""

import shutil

from tests.support.processes import ROOT

_PACKAGES = ("berth", "berth_cli", "state", "tasks", "workers")
_USAGE = "berth/placement/devices/usage.py"
_WAITERS = "berth/placement/waiters.py"
_RESIZING = "berth/kube/providers/resizing.py"

PROTECTIONS = {
    "capacity": ("state/lua/lib/admission.lua", {"tonumber(used[index] or 0) + ": ""}),
    "moves": ("state/lua/lib/bookings.lua", {"slot.spent = booking.revision": "slot = nil"}),
    "migrations": (
        "state/lua/lib/runners.lua",
        {"guest or hold.runner.guest)": "hold.runner.role and {} or guest or hold.runner.guest)"},
    ),
    "devices": (_USAGE, {"if grant.admin:": "if not grant.share:"}),
    "shares": (_USAGE, {"self.consumed.get(name, 0) + sign * amount": "0"}),
    "counters": (_USAGE, {"left[number] -= amount": "pass"}),
    "waking": (_WAITERS, {"[:most]]": "[:0]]"}),
    "line": (_WAITERS, {"in self._sorts.values()": "in self._sorts.values() if not sort._wants.priority"}),
    "gangs": ("berth/placement/gangs/gang.py", {"return not self.problem and ": "return True or "}),
    "resuming": ("state/lua/lib/gangs.lua", {"redis.call('EXISTS', root .. 'gate') == 0": "false"}),
    "victims": ("berth/placement/preemption/victim_gangs.py", {"gang.minimum.size > 1": "False"}),
    "replacements": ("state/lua/lib/seats.lua", {"if not seat then return end": "if true then return end"}),
    "receipts": (
        _RESIZING,
        {"self._has(line.group, demand.receipt)": "False", "self._has(line.group, receipt)": "False"},
    ),
    "closing": (_RESIZING, {"if receipt not in group.journal.receipts:": "if True:"}),
}
"""For each, its file, and what stands in the place of each text there."""


def without(protections, directory):
    """The source of a Berth that lacks them."""
    if not protections:
        return ROOT
    for package in _PACKAGES:
        shutil.copytree(ROOT / package, directory / package)
    for file, edits in map(PROTECTIONS.get, protections):
        text = (directory / file).read_text()
        for right, wrong in edits.items():
            assert right in text, f"{right!r} has moved from {file}"
            text = text.replace(right, wrong)
        (directory / file).write_text(text)
    return directory
