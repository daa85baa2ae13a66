"""What a plan cannot know, because a saved cluster lacks a kind or the user may not list it."""

from collections.abc import Collection

from berth.model.base import Raw, Slim
from berth.model.gangs.membership import GangName
from berth.model.kinds import GROUP_KINDS, PRIORITY_CLASSES, RUNTIME_CLASSES, STORAGE_CLASSES, Kind
from berth.model.requests.template import PodTemplate
from berth.placement.snapshot import Snapshot

_CLASSES: dict[str, tuple[Kind[Slim], str]] = {
    "priorityClassName": (PRIORITY_CLASSES, "its priority"),
    "runtimeClassName": (RUNTIME_CLASSES, "its overhead and node selector"),
}


class UnseenKinds:
    """Leaves out of a template what only an unseen kind could settle, and notes that it did."""

    def __init__(self, unseen: Collection[Kind[Slim]] = ()) -> None:
        self._unseen = unseen
        self.notes: set[str] = set()

    def leave_out(self, snapshot: Snapshot, template: PodTemplate) -> PodTemplate:
        spec = dict(template.spec)
        for field, (kind, what) in _CLASSES.items():
            name = spec.get(field)
            if name and kind in self._unseen and name not in snapshot.objects(kind):
                del spec[field]
                self.notes.add(f'{kind.resource.kind} "{name}" was not seen, so {what} is left out')
        if STORAGE_CLASSES in self._unseen and any(map(_is_claim, spec.get("volumes", ()))):
            spec["volumes"] = [each for each in spec["volumes"] if not _is_claim(each)]
            self.notes.add("no StorageClass was seen, so volume claims are left out")
        return template.model_copy(update={"spec": spec})

    def known_gang(self, snapshot: Snapshot, membership: Raw | None) -> Raw | None:
        """None for a pod whose PodGroup's kind was not seen, and so may not be installed."""
        name = membership and GangName.of(membership["key"])
        if (
            name
            and (kind := GROUP_KINDS.get(name.source)) in self._unseen
            and kind
            and not snapshot.objects(kind)
        ):
            self.notes.add(f'PodGroup "{name.name}" was not seen, so its pods are planned one by one')
            return None
        return membership


def _is_claim(volume: Raw) -> bool:
    return "persistentVolumeClaim" in volume or "ephemeral" in volume
