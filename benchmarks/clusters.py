"""Fresh sandboxes that are born full: each size is filled once, and later ones start from a copy."""

import contextlib
import hashlib
import itertools
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import orjson

from benchmarks import load, usage, workloads
from berth_cli.sandbox import DEFAULT_VERSION
from berth_cli.sandbox.client import Manifest
from berth_cli.sandbox.control_plane import Sandbox
from berth_cli.sandbox.definitions import OWN_CRDS, read_crds

MakeNode = Callable[[int], Manifest]


class Clusters:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextlib.contextmanager
    def fresh(
        self, nodes: int, bound: int = 0, node: MakeNode = workloads.node, flags: Sequence[str] = ()
    ) -> Iterator[Sandbox]:
        """A new API server, with warm caches and otherwise idle, that has these nodes and bound pods."""
        with Sandbox(data=self._data(nodes, bound, node), flags=flags) as sandbox:
            # A list at version 0 is refused, or waits, until the API server's own cache is full.
            cached = [f"/api/v1/{kind}?resourceVersion=0&labelSelector=absent" for kind in ("nodes", "pods")]
            server = sandbox.api_server.process
            server.wait_until(lambda: all(sandbox.client.send("GET", path)[0] == 200 for path in cached))
            usage.settle(server.pid, sandbox.etcd.process.pid)
            yield sandbox

    def _data(self, nodes: int, bound: int, node: MakeNode) -> Path:
        # Samples stand for the whole, so that a change to the manifests does not find old data.
        samples = [(node(n), workloads.bound_pod(n, nodes or 1)) for n in range(100)]
        recipe = hashlib.sha256(orjson.dumps([DEFAULT_VERSION, read_crds(OWN_CRDS), samples])).hexdigest()
        data = self._folder / f"{nodes}-nodes-{bound}-pods-{recipe[:8]}"
        if not data.exists():
            print(f"Filling a cluster with {nodes:,} nodes and {bound:,} pods, once", flush=True)
            with Sandbox() as sandbox:
                pods = (workloads.bound_pod(number, nodes) for number in range(bound))
                load.create(sandbox.client, itertools.chain(map(node, range(nodes)), pods))
                sandbox.api_server.stop()
                sandbox.etcd.process.stop()
                draft = data.with_suffix(".draft")
                shutil.copytree(sandbox.etcd.data, draft, dirs_exist_ok=True)
                draft.rename(data)
        return data
