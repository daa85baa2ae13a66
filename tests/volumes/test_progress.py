"""What a waiting pod makes of each thing that can happen to its claim and its volume."""

import pytest

from berth.placement.storage.claims import choices_in
from berth.placement.storage.progress import Failure, Stage, progress
from berth_cli.sandbox.objects import node
from tests.support.world import World
from tests.volumes.objects import DRIVER, claim, storage_class, volume
from tests.volumes.pods import user

DELETED = Failure('persistentvolumeclaim "x" was deleted')
ABANDONED = Failure('persistentvolumeclaim "x" is not being provisioned for node "a"')
BOUND, OURS = claim("x", bound_to="v"), volume("v", claimed_by="x")
CASES = {
    "nothing yet": ("local", [], [], Stage.UNWRITTEN),
    "the volume names the claim": ("local", [OURS], [], Stage.WRITTEN),
    "the claim names the volume": ("local", [OURS, claim("x", volumeName="v")], [], Stage.WRITTEN),
    "both are bound": ("local", [OURS, BOUND], [], Stage.BOUND),
    "another volume serves": ("local", [volume("w"), claim("x", bound_to="w")], [], Stage.BOUND),
    "the volume changed first": ("local", [volume("v")], [], Failure('persistentvolume "v" has changed')),
    "the volume was taken": (
        "local",
        [volume("v", claimed_by="y")],
        [],
        Failure('persistentvolume "v" went to another claim'),
    ),
    "the volume was deleted": ("local", [], [OURS], Failure('persistentvolume "v" was deleted')),
    "the claim lost its volume": (
        "local",
        [BOUND | {"status": {"phase": "Lost"}}],
        [OURS],
        Failure('persistentvolume "v" was deleted'),
    ),
    "the claim was deleted": ("local", [], [BOUND], DELETED),
    "the claim was replaced": ("local", [claim("x", metadata={"uid": "new"})], [], DELETED),
    "the claim is going": ("local", [claim("x", metadata={"deletionTimestamp": "now"})], [], DELETED),
    "no node is selected yet": ("fast", [], [], Stage.UNWRITTEN),
    "the node is selected": ("fast", [claim("x", selected="a")], [], Stage.WRITTEN),
    "the node was given back": ("fast", [claim("x", selected="a"), claim("x")], [], ABANDONED),
    "another node is selected": ("fast", [claim("x", selected="b")], [], ABANDONED),
    "the new volume's event is late": ("fast", [claim("x", bound_to="w")], [], Stage.WRITTEN),
    "the new volume is elsewhere": (
        "fast",
        [volume("w", on="b"), claim("x", bound_to="w")],
        [],
        Failure('persistentvolume "w" cannot be reached from node "a"'),
    ),
}


@pytest.mark.parametrize(("storage", "changed", "removed", "expected"), CASES.values(), ids=CASES)
def test_progress(storage, changed, removed, expected):
    world = World(
        node("a"), storage_class(), storage_class("fast", DRIVER), volume("v"), claim("x", of=storage)
    )
    (placement,) = world.place(user("p", "x"))
    world.put(*changed)
    for manifest in removed:
        world.remove(manifest)

    assert [progress(world.snapshot, each, "a") for each in choices_in(placement.hold)] == [expected]
