"""Container images as checksums of their names, so that a node's list takes about a kilobyte.

Images only score, so the rare names that share a checksum do no harm.
"""

import struct
from base64 import b64decode, b64encode
from zlib import crc32

from berth.model.base import Raw

MOST_NAMES = 256
"""Names kept per node, of its largest images. A kubelet reports 50 images, most under two names."""
_LARGEST_KIB = 2**32 - 1


def pack_node_images(status: Raw) -> str:
    """Pairs of checksum and size in KiB, as base64."""
    largest_first = sorted(
        (
            (min(max(image.get("sizeBytes", 0) >> 10, 0), _LARGEST_KIB), crc32(name.encode()))
            for image in status.get("images") or ()
            for name in image.get("names") or ()
        ),
        reverse=True,
    )
    numbers = [number for size, checksum in largest_first[:MOST_NAMES] for number in (checksum, size)]
    return b64encode(struct.pack(f"<{len(numbers)}I", *numbers)).decode()


def unpack_node_images(packed: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The checksums, and the sizes in KiB."""
    data = b64decode(packed)
    numbers = struct.unpack(f"<{len(data) // 4}I", data)
    return numbers[::2], numbers[1::2]


def pod_images(spec: Raw) -> list[int]:
    """One checksum for each container."""
    containers = (*(spec.get("initContainers") or ()), *(spec.get("containers") or ()))
    return [crc32(_tagged(container.get("image") or "").encode()) for container in containers]


def _tagged(name: str) -> str:
    return name if name.rfind(":") > name.rfind("/") else f"{name}:latest"
