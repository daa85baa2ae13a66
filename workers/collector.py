"""Keeps Python's cycle collector from scanning a snapshot's many long-lived objects again and again."""

import gc

_OBJECTS_A_COLLECTION = 20_000


def collect_seldom() -> None:
    gc.freeze()
    gc.set_threshold(_OBJECTS_A_COLLECTION)
