"""Remembers what is worked out from a shape, so that the work is done once and not for each pod."""

import hashlib
from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from pydantic_core import to_json

from berth.model.shape import Shape

T = TypeVar("T")


def per_shape(compute: Callable[[Shape], T]) -> Callable[[Shape], T]:
    @wraps(compute)
    def recall(shape: Shape) -> T:
        known: dict[object, T] = shape.derived
        if compute not in known:
            known[compute] = compute(shape)
        return known[compute]

    return recall


def digest(*parts: object) -> bytes:
    """Stands for parts of a shape in a cache's key, which then is quick to hash and keeps nothing large."""
    return hashlib.blake2b(to_json(parts), digest_size=16).digest()
