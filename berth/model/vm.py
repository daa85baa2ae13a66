"""A NeonVM VirtualMachine."""

from typing import Self

from berth.model.base import Raw, Slim
from berth.model.quantity import NANO, Amounts, amount, nanos, rounded

API_VERSION = "vm.neon.tech/v1"


class VirtualMachine(Slim):
    namespace: str
    name: str
    use: Amounts

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        metadata = raw["metadata"]
        return cls(
            namespace=metadata["namespace"], name=metadata["name"], use=guest_size(raw["spec"]["guest"])
        )


def guest_size(guest: Raw, bound: str = "use") -> Amounts:
    """The guest's cpu and memory at one of its bounds: min, use or max."""
    memory = nanos(guest["memorySlots"][bound]) * nanos(guest.get("memorySlotSize", "1Gi")) // NANO
    return {"cpu": amount("cpu", guest["cpus"][bound]), "memory": rounded("memory", memory)}
