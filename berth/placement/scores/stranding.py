"""Chooses the node, and the devices on it, where the least of the scarce resources is stranded."""

from collections.abc import Mapping, Sequence
from typing import Any

from berth.model.claims import preferring
from berth.model.pod import Pod
from berth.placement.arrays import Mask, Scores
from berth.placement.plugin import Arguments
from berth.placement.score import OverridingScore
from berth.placement.snapshot import Snapshot
from berth.placement.stranding.scarcity import Scarcities
from berth.settings import ScarceResources, Settings


class StrandingArgs(Arguments):
    resources: ScarceResources = ()
    """By default, those of `BERTH_SCARCE_RESOURCES`."""


class LeastStranding(OverridingScore):
    Args = StrandingArgs
    args: StrandingArgs

    def resources(self, settings: Settings) -> tuple[str, ...]:
        return self.args.resources or settings.scarce_resources

    def lacks(self, settings: Settings) -> str:
        return "" if self.resources(settings) else "set BERTH_SCARCE_RESOURCES, or `resources` in its args"

    def costs(self, snapshot: Snapshot, pod: Pod, among: Mask) -> Scores:
        first, *others = (
            snapshot.view(Scarcities).of(resource).growth(pod, among)
            for resource in self.resources(snapshot.settings)
        )
        return sum(others, first)

    def expect(self, snapshot: Snapshot, pods: Sequence[Pod]) -> None:
        for resource in self.resources(snapshot.settings):
            snapshot.view(Scarcities).of(resource).expect(pods)

    def preferred_takes(self, snapshot: Snapshot, pod: Pod, row: int) -> Mapping[str, Any]:
        devices = [
            device
            for resource in self.resources(snapshot.settings)
            for device in snapshot.view(Scarcities).of(resource).best_devices(pod, row)
        ]
        return preferring(devices) if devices else {}
