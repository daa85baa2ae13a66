"""Copies of Berth with protections taken out, which the checker must catch."""

import shutil

from tests.support.processes import ROOT

_PACKAGES = ("berth", "berth_cli", "state", "tasks", "workers")

PROTECTIONS = {
    "capacity": ("state/lua/lib/admission.lua", "tonumber(used[index] or 0) + ", ""),
    "line": (
        "berth/placement/waiters.py",
        "in self._sorts.values()",
        "in self._sorts.values() if not sort._wants.priority",
    ),
    "shares": ("berth/placement/devices/usage.py", "self.consumed.get(name, 0) + sign * amount", "0"),
    "counters": ("berth/placement/devices/usage.py", "left[number] -= amount", "pass"),
    "gangs": ("berth/placement/gangs/gang.py", "return not self.problem and ", "return True or "),
    "resuming": ("state/lua/lib/gangs.lua", "if not old and is_at_rebuild() then", "if false then"),
    "replacements": ("state/lua/lib/seats.lua", "if not seat then return end", "if true then return end"),
    "closing": ("berth/kube/providers/resizing.py", "if receipt not in group.journal.receipts:", "if True:"),
}
"""For each, its file, its text, and what stands in its place."""


def without(protections, directory):
    """The source of a Berth that lacks them."""
    if not protections:
        return ROOT
    for package in _PACKAGES:
        shutil.copytree(ROOT / package, directory / package)
    for file, right, wrong in map(PROTECTIONS.get, protections):
        text = (directory / file).read_text()
        assert right in text, f"{right!r} has moved from {file}"
        (directory / file).write_text(text.replace(right, wrong))
    return directory
