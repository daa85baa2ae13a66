"""Plans migrations, and deletes finished ones.

The queue has one item, for the whole cluster, so one worker plans at a time. It exists only while a VM has
opted in or a migration is left. Planning runs in the search lane. Before it starts a migration, it has the
write lane list those that exist: the cap rests on no cache. Each create or delete is an item of its own.
"""

import logging
import time
from collections.abc import Iterable

import orjson

from berth.kube.api import ApiError, Call
from berth.kube.watch import NotServed, list_objects
from berth.model.base import SlimModel
from berth.model.cures import PLACED, RELEASED
from berth.model.hold import Hold
from berth.model.kinds import MIGRATIONS, NODES, VMS, read
from berth.model.migration import Migration, migration_for
from berth.placement.sizing import vm_of
from berth.policy import history
from berth.policy.migration import plan_moves
from berth.settings import Lane
from state import queue
from state.history import record
from state.permits import rest_vms
from state.queue import (
    MIGRATION_LIST_QUEUE,
    MIGRATION_QUEUE,
    MIGRATION_WRITE_QUEUE,
    Backoff,
    Batch,
    Offer,
    Outcome,
    Park,
)
from tasks.drain import WRITE_BACKOFF, Tally, drain
from tasks.events import announce
from tasks.runtime import Runtime
from tasks.vms.problems import warning

log = logging.getLogger(__name__)

_PLANNER = "cluster"
_SHORTEST_PAUSE = 0.5
_PAUSE_PER_PLAN = 20
_DELETE_RETRY = Backoff(5, 5)
_LONGEST_REST = 300
_CURES = frozenset({PLACED, RELEASED, NODES.name, VMS.name})


class _Write(SlimModel):
    """A migration to create, or with no runner to delete."""

    migration: Migration
    runner: str = ""
    node: str = ""


def migrate(runtime: Runtime) -> str:
    return drain(runtime, MIGRATION_QUEUE, _plan)


def list_migrations(runtime: Runtime) -> str:
    return drain(runtime, MIGRATION_LIST_QUEUE, _list)


def write_migrations(runtime: Runtime) -> str:
    return drain(runtime, MIGRATION_WRITE_QUEUE, _write)


def _plan(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    (item,) = batch.items
    snapshot, settings = runtime.catch_up(), runtime.settings
    started = time.thread_time()
    known = list(snapshot.objects(MIGRATIONS).values())
    resting = _rest(runtime, {each.vm: each.uid for each in known if each.ours and each.phase == "Failed"})
    writes = [_deletion(each) for each in known if each.ours and each.finished and not each.terminating]
    existing = map(Migration.decode, orjson.loads(item.note)) if item.note else known
    moves = plan_moves(snapshot, settings, _each_once([*_being_created(runtime), *existing]), resting)
    if item.note:
        writes += [_creation(runtime, hold) for hold in moves]
        tally["migrations planned"] += len(moves)
    queue.offer(runtime.store, MIGRATION_WRITE_QUEUE, writes)

    if moves and not item.note:
        return [Outcome(item.id, lane=Lane.WRITE)]
    if not any(vm.movable for vm in snapshot.objects(VMS).values()):
        return [Outcome(item.id)]
    # Plans alternate between pausing and parking. So changes that never stop cost a tenth of one process.
    if not item.misses:
        pause = max(_SHORTEST_PAUSE, _PAUSE_PER_PLAN * (time.thread_time() - started))
        return [Outcome(item.id, backoff=Backoff(pause, pause))]
    park = Park(item.id, _CURES, snapshot.position)
    return [Outcome(item.id, park=park, wake_at=min(resting.values(), default=None))]


def _list(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    (item,) = batch.items
    migrations = _being_created(runtime)  # first, so that one that is created meanwhile is in the list
    try:
        listed = list_objects(runtime.api, MIGRATIONS.resource)
        migrations += [found for raw in listed if (found := read(MIGRATIONS, raw)[0])]
    except (ApiError, NotServed) as error:
        log.warning("migrations are to be looked at later: %s", error)
        return [Outcome(item.id, backoff=WRITE_BACKOFF)]
    tally["migrations listed"] += len(migrations)
    return [
        Outcome(item.id, lane=Lane.SEARCH, note=orjson.dumps([each.encode() for each in migrations]).decode())
    ]


def _write(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    (item,) = batch.items
    write = _Write.decode(item.body)
    migration = write.migration
    if write.runner:
        tally["migrations started"] += _create(runtime, write, batch.now)
        return [Outcome(item.id)]
    record(runtime.store, [history.migration_ended(migration, batch.now)])
    path = MIGRATIONS.resource.path(migration.namespace, migration.name)
    reply = runtime.api.send(Call("DELETE", path, {"preconditions": {"uid": migration.uid}}))
    if not reply.ok and reply.status not in (404, 409):  # it keeps only its own VM from moving
        log.warning("a finished migration is to be deleted later: %s", reply.message)
        return [Outcome(item.id, backoff=_DELETE_RETRY)]
    tally["finished migrations deleted"] += 1
    return [Outcome(item.id)]


def _create(runtime: Runtime, write: _Write, now: float) -> bool:
    key = write.migration.vm
    if (vm := runtime.snapshot.objects(VMS).get(key)) is None:
        return False
    manifest = migration_for(vm.namespace, write.runner, vm.name)
    reply = runtime.api.send(Call("POST", MIGRATIONS.resource.path(vm.namespace), manifest))
    if reply.ok:
        log.info("moving VM %s off %s, which is past its watermark", key, write.node)
        record(runtime.store, [history.migration_began(Migration.cut(reply.json()), write.node, now)])
        return True
    _rest(runtime, {key: f"create at {now}"})
    note = f"cannot move the VM off {write.node}: {reply.message}"
    announce(runtime, [warning(runtime, vm, "FailedMigration", "Migrating", note, now)])
    queue.offer(runtime.store, MIGRATION_QUEUE, woken=[_PLANNER])
    return False


def _creation(runtime: Runtime, hold: Hold) -> Offer:
    vm = vm_of(runtime.snapshot, hold.pod)
    assert vm, "only runners of known VMs are chosen"
    migration = Migration.cut(migration_for(vm.namespace, hold.pod.name, vm.name))
    return Offer(
        f"create/{vm.key}",
        _Write(migration=migration, runner=hold.pod.name, node=hold.node).encode(),
        tenant=vm.namespace,
    )


def _deletion(migration: Migration) -> Offer:
    return Offer(f"delete/{migration.uid}", _Write(migration=migration).encode(), tenant=migration.namespace)


def _being_created(runtime: Runtime) -> list[Migration]:
    writes = map(_Write.decode, queue.bodies(runtime.store, MIGRATION_WRITE_QUEUE))
    return [each.migration for each in writes if each.runner]


def _each_once(migrations: Iterable[Migration]) -> list[Migration]:
    return list({(each.namespace, each.name): each for each in migrations}.values())


def _rest(runtime: Runtime, failures: dict[str, str]) -> dict[str, float]:
    initial = runtime.settings.migration_backoff
    return rest_vms(runtime.store, failures, Backoff(initial, max(initial, _LONGEST_REST)))
