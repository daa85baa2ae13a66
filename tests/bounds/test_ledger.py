"""Nothing in Redis or in a snapshot outlives the object that it was kept for."""

import gc
import weakref

import pytest

from berth.model.kinds import NODES, POD_TEMPLATES, PODS, REQUESTS, VMS, VOLUME_CLAIMS, VOLUMES
from berth.model.requests.booking import PodSet, Slot
from berth.model.shape import MOST_RECENT, shape_of
from berth.placement.peers.terms import terms_of
from berth.placement.storage.matching import FreeStorage
from berth.settings import Settings
from berth_cli.sandbox import objects
from state import queue
from state.bookings import Change, book
from state.connection import connect
from state.epochs import delete_retired
from state.queue import QUEUES, Backoff, Outcome, Park
from tasks.app import make_app
from tests.neon.objects import REQUESTED, UNIT, scaling, text
from tests.support.desk import Desk, stored
from tests.support.world import World
from tests.volumes.objects import claim, volume

SIZE_COMMANDS = {"hash": "HLEN", "set": "SCARD", "zset": "ZCARD", "stream": "XLEN", "list": "LLEN"}
# The log is trimmed by age. The others have a field for each name in the code, or for 4,096 buckets.
FIXED = {"log", "marks", "counts", "timings", "cures", "bells", "parked", "parking-queues", "progress"}


@pytest.fixture
def redis(redis_url):
    with connect(redis_url, "berth") as client:
        yield client


def sizes(desk):
    """Of each key that would stay for good."""
    redis, found = desk.store.redis, {}
    for key in redis.keys(desk.store.key("*")):
        name, command = key.removeprefix(desk.store.key("")), SIZE_COMMANDS.get(redis.type(key), "EXISTS")
        if name not in FIXED and redis.pttl(key) == -1:
            found[name] = redis.execute_command(command, key)
    return {name: size for name, size in found.items() if size}


def populate(desk):
    """Leaves pods in every state, a booking with a consumer, a VM that waits to grow, and volumes."""
    wants = {UNIT: text(1, 1), REQUESTED: text(8, 8)}
    machine = stored(scaling("vm", approved=1, annotations=wants))
    waiting = ("binding", "parked", "resting", "taken")
    world = {
        NODES: [objects.node("n")],
        VMS: [machine],
        VOLUMES: [volume("disk")],
        VOLUME_CLAIMS: [claim("data")],
        POD_TEMPLATES: [objects.pod_template("small")],
        REQUESTS: [objects.request("asked", {"small": 3})],
        PODS: [
            objects.runner_pod(machine, node="n"),
            objects.pod("consumer", node="n", consumes="asked"),
            objects.pod("homeless", node="gone"),
            objects.pod("unreadable", "lots"),
            *map(objects.pod, waiting),
        ],
    }
    world = {kind: [*map(stored, each)] for kind, each in world.items()}
    for kind, manifests in world.items():
        desk.see(kind, *manifests)
    batch = desk.take()
    assert desk.commit(batch, {"binding": "n"}) == {"binding"}
    park = Park("alike", frozenset({"nodes"}), desk.snapshot().position)
    desk.settle(batch, Outcome("parked", park=park), Outcome("resting", backoff=Backoff(600, 600)))
    snapshot = desk.snapshot()
    sets = (PodSet(shape_of({"namespace": "default", "requests": {"cpu": 100, "pods": 1}}), 3),)
    slots = [Slot(str(number), 0, "n") for number in range(3)]
    change = Change(snapshot.objects(REQUESTS)["asked"], 0, sets, slots)
    assert book(desk.store, "test", snapshot.position, [change]) == {"asked"}
    return world


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize("swept", [False, True], ids=["deleted", "missing from a list"])
def test_the_keys_are_as_at_the_start_once_all_objects_have_gone(redis, order, swept):
    desk = Desk(redis).open_gate()
    start = sizes(desk)
    world = populate(desk)
    assert {"assignments", "nominees:n", "unreadable", "queue:pods:timers", "spent:asked"} <= sizes(
        desk
    ).keys()
    for kind, manifests in order(world.items()):
        if swept:
            desk.list(kind)
        else:
            desk.lose(kind, *map(kind.key, manifests))
    for each in QUEUES:  # the writes that were queued meanwhile
        batch = queue.take(desk.store, each._replace(deferral=0), 100, 600)
        assert not batch.items or each.name in ("events", "permits")
        queue.settle(desk.store, each, batch.owner, [Outcome(item.id) for item in batch.items])
    assert sizes(desk) == start


def test_an_epoch_that_was_ended_by_deleting_its_key_is_cleared_away(redis):
    old = Desk(redis).open_gate().store
    redis.delete("berth:epoch")
    new = Desk(redis).open_gate().store
    delete_retired(redis, "berth")
    assert (redis.keys(old.key("*")), redis.exists(new.key("gate"))) == ([], 1)


def test_a_reply_to_a_flower_that_was_killed_expires(redis, redis_url):
    with make_app(Settings(redis_url=redis_url)) as app, app.connection_for_write() as connection:
        mailbox = app.control.mailbox(connection)
        mailbox.reply_queue(connection.default_channel).declare()
    with make_app(Settings(redis_url=redis_url)) as app, app.connection_for_write() as connection:
        app.control.mailbox(connection)._publish_reply({}, mailbox.reply_exchange.name, mailbox.oid, "ticket")
    (replies,) = redis.keys(f"*{mailbox.oid}*")
    assert redis.ttl(replies) > 0


def test_a_snapshot_forgets_resources_and_storage_classes_that_nothing_has():
    machine = objects.node("n", resources={"example.com/own": 1})
    manifests = (machine, objects.pod("p", node="n", resources={"example.com/own": 1}), volume("disk"))
    world = World(*manifests)
    nodes, storage = world.snapshot.nodes, world.snapshot.view(FreeStorage)
    assert "example.com/own" in nodes.used
    assert storage.volumes
    for manifest in manifests:
        world.remove(manifest)
    assert "example.com/own" not in {*nodes.used, *nodes.allocatable}
    assert not storage.volumes


def test_a_shape_is_shared_while_a_pod_has_it_and_then_freed():
    def others_pass():
        for number in range(MOST_RECENT):
            shape_of({"namespace": f"other-{number}"})
        gc.collect()

    shape = shape_of({"namespace": "passing"})
    terms, alive = terms_of(shape), weakref.ref(shape)
    others_pass()
    assert terms_of(shape_of({"namespace": "passing"})) is terms
    del shape
    others_pass()
    assert alive() is None
