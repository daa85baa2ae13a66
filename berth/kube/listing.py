"""Reads the cluster once, for commands that run without a Berth."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from berth.kube.api import Api, ApiError
from berth.kube.watch import NotServed, list_objects
from berth.model import server
from berth.model.base import Slim
from berth.model.kinds import NODES, SERVER, Kind, Reading, read

_AT_ONCE = 8


class Listing(NamedTuple):
    readings: list[Reading]
    forbidden: list[Kind[Slim]]
    """The kinds that the caller may not list."""


def read_version(api: Api) -> server.ServerVersion | None:
    """None if the server does not say. Berth works without it."""
    try:
        return read(SERVER, api.get("/version") or {})[0]
    except ApiError:
        return None


def list_kinds(api: Api, kinds: Iterable[Kind[Slim]]) -> Listing:
    """A kind that the cluster does not serve is empty. With the nodes comes the server's version."""

    def list_one(kind: Kind[Slim]) -> Listing:
        for resource in kind.resources:
            objects = list_objects(api, resource, kind.field_selector, kind.label_selector)
            try:
                found = ((kind.key(raw), read(kind, raw)[0]) for raw in objects)
                return Listing([Reading(kind, key, model) for key, model in found if model], [])
            except NotServed:
                continue
            except ApiError as error:
                if error.status != 403:
                    raise
                # The API server checks the right before it looks for the kind.
                if not kind.optional or api.serves(resource):
                    return Listing([], [kind])
        return Listing([], [])

    kinds = list(kinds)
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        parts = list(pool.map(list_one, kinds))
    if NODES in kinds and (version := read_version(api)):
        parts.append(Listing([Reading(SERVER, server.KEY, version)], []))
    return Listing(
        [each for part in parts for each in part.readings],
        [each for part in parts for each in part.forbidden],
    )
