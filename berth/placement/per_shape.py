"""Remembers what is worked out from a shape, so that the work is done once and not for each pod."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from berth.model.shape import Shape

T = TypeVar("T")
_MOST_SHAPES = 8192


def per_shape(compute: Callable[[Shape], T]) -> Callable[[Shape], T]:
    known: dict[str, T] = {}

    @wraps(compute)
    def recall(shape: Shape) -> T:
        if shape.key not in known:
            if len(known) >= _MOST_SHAPES:
                known.clear()
            known[shape.key] = compute(shape)
        return known[shape.key]

    return recall
