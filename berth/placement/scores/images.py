"""Prefers nodes that have the pod's images. A rare image counts for less, so that pods do not pile up."""

import numpy as np

from berth.model.base import Slim
from berth.model.images import unpack_node_images
from berth.model.kinds import NODES, Kind
from berth.model.node import Node
from berth.model.pod import Pod
from berth.placement.arrays import Scores
from berth.placement.score import Copies, NodeScore, Weights
from berth.placement.snapshot import Snapshot, View
from berth.placement.time_limit import paced

_LEAST_KIB = 23 << 10
_MOST_KIB_PER_CONTAINER = 1000 << 10


class NodeImages(View):
    """Two tables with a row for each node: the checksums of its images' names, and their sizes."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._checksums = self._sizes = np.zeros((snapshot.nodes.size, 0), dtype=np.uint32)
        for name, node in snapshot.objects(NODES).items():
            if node.images:
                self.object_changed(NODES, name, None, node)

    def object_changed(self, kind: Kind[Slim], key: str, old: Slim | None, new: Slim | None) -> None:
        if not isinstance(new, Node):
            return  # the row of a departed node is not read, and is overwritten for the next
        checksums, sizes = unpack_node_images(new.images)
        if (lacking := len(sizes) - self._sizes.shape[1]) > 0:
            self._checksums = np.pad(self._checksums, ((0, 0), (0, lacking)))
            self._sizes = np.pad(self._sizes, ((0, 0), (0, lacking)))
        row = self.snapshot.nodes.row_of[key]
        for table, values in ((self._checksums, checksums), (self._sizes, sizes)):
            table[row] = 0
            table[row, : len(values)] = values

    def discounted_kib(self, checksum: int) -> Scores:
        present = self.snapshot.nodes.present
        cells = np.flatnonzero(self._checksums == checksum)
        kib = np.zeros(len(present))
        kib[cells // max(self._sizes.shape[1], 1)] = self._sizes.take(cells)
        kib *= present
        discounted: Scores = kib * (np.count_nonzero(kib) / max(int(present.sum()), 1))
        return discounted


class ImageLocality(NodeScore):
    reads = frozenset({"images", "runner"})

    def points_with(self, snapshot: Snapshot, pod: Pod, copies: Copies) -> Scores | None:
        images = pod.shape.images

        def compute() -> Scores | None:
            kib = np.zeros(snapshot.nodes.size)
            for checksum in paced(images):
                kib += snapshot.view(NodeImages).discounted_kib(checksum)
            most = _MOST_KIB_PER_CONTAINER * max(len(images), 1)
            points: Scores = np.floor(100 * (kib.clip(_LEAST_KIB, most) - _LEAST_KIB) / (most - _LEAST_KIB))
            return points if points.any() else None

        return None if pod.shape.runner else snapshot.nodes.memo(("images", images), compute)

    def when_packing(self, weights: Weights) -> None:
        return None

    def gives_way(self, pod: Pod) -> bool:
        return True
