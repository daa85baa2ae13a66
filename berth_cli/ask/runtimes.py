"""Finds the runtime that a TrainJob names. Berth does not watch these, so only `berth plan` asks for them."""

from collections.abc import Iterable, Iterator

from berth.manifests.documents import Document
from berth.model.base import Raw
from berth.model.resource import Resource
from berth.policy.plans.operators import RUNTIME_KINDS, TRAINER_VERSION
from berth.settings import Settings
from berth_cli.ask.site import cluster_of


class Runtimes:
    def __init__(self, live: Settings | None) -> None:
        """With `live`, it asks that cluster for those that no file has."""
        self._live = live
        self._known: dict[tuple[str, str, str], Raw | None] = {}

    def taken_from(self, documents: Iterable[Document]) -> Iterator[Document]:
        """Keeps the runtimes, and gives the other documents."""
        for document in documents:
            kind, metadata = document.raw["kind"], document.raw["metadata"]
            if kind in RUNTIME_KINDS:
                self._known[kind, metadata["namespace"], metadata["name"]] = document.raw
            else:
                yield document

    def find(self, kind: str, namespace: str, name: str) -> Raw | None:
        if self._live and kind in RUNTIME_KINDS and (kind, namespace, name) not in self._known:
            resource = Resource(TRAINER_VERSION, kind, f"{kind.lower()}s", namespaced=bool(namespace))
            with cluster_of(self._live) as api:
                self._known[kind, namespace, name] = api.get(resource.path(namespace, name))
        return self._known.get((kind, namespace, name))
