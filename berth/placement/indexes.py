"""For the views that file objects by a heading, such as a ticket or a gang, and then by key."""

from typing import TypeVar

T = TypeVar("T")


def drop_entry(index: dict[str, dict[str, T]], heading: str, key: str) -> None:
    """The heading goes with its last entry, so that the index does not grow with what has left."""
    del index[heading][key]
    if not index[heading]:
        del index[heading]
