"""Keeps Python's cycle collector from scanning, again and again, objects that are many and have no cycles."""

import gc

SNAPSHOTS = 20_000
PAGES = 500_000
"""More objects than a page of a list has, so that it is freed before any collection."""


def collect_after(objects: int) -> None:
    """Spares all that exists now, and collects only when that many more objects have come than gone."""
    gc.freeze()
    gc.set_threshold(objects)
