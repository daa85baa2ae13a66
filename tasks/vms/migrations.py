"""Starts migrations and deletes finished ones.

The queue has one item, for the whole cluster, so one worker plans at a time. It exists only while a VM has
opted in or a migration is left. Before it starts one, it lists those that exist: the cap rests on no cache.
"""

import logging
import time
from collections.abc import Iterable

from berth.kube.api import ApiError, Call
from berth.kube.watch import NotServed, list_objects
from berth.model.cures import PLACED, RELEASED
from berth.model.hold import Hold
from berth.model.kinds import MIGRATIONS, NODES, VMS, read
from berth.model.migration import Migration, migration_for
from berth.placement.sizing import vm_of
from berth.policy.migration import plan_moves
from state.permits import rest_vms
from state.queue import MIGRATION_QUEUE, Backoff, Batch, Outcome, Park
from tasks.drain import Tally, drain
from tasks.events import announce
from tasks.runtime import Runtime
from tasks.vms.problems import warning

log = logging.getLogger(__name__)

_SHORTEST_PAUSE = 0.5
_PAUSE_PER_LOOK = 20
_RETRY = Backoff(1, 30)
_DELETE_RETRY = 5
_LONGEST_REST = 300
_CURES = frozenset({PLACED, RELEASED, NODES.name, VMS.name})


def migrate(runtime: Runtime) -> str:
    return drain(runtime, MIGRATION_QUEUE, _attempt)


def _attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    (item,) = batch.items
    snapshot = runtime.catch_up()
    started = time.thread_time()
    known = list(snapshot.objects(MIGRATIONS).values())
    try:
        resting = _rest(
            runtime, {each.vm: each.uid for each in known if each.ours and each.phase == "Failed"}
        )
        undeleted = _delete_finished(runtime, known, tally)
        if plan_moves(snapshot, runtime.settings, known, resting):
            moves = plan_moves(snapshot, runtime.settings, _listed(runtime), resting)
            failures = _start(runtime, moves, batch.now)
            tally["migrations started"] += len(moves) - len(failures)
            resting = _rest(runtime, failures)
    except (ApiError, NotServed) as error:
        log.warning("migrations are to be looked at later: %s", error)
        return [Outcome(item.id, backoff=_RETRY)]
    retries = [batch.now + _DELETE_RETRY] if undeleted else []
    if not any(vm.movable for vm in snapshot.objects(VMS).values()):
        return [Outcome(item.id, wake_at=min(retries, default=None))]
    # Every other look ends in a pause, so a cluster that never stops changing costs a tenth of one worker.
    if not item.misses:
        pause = max(_SHORTEST_PAUSE, _PAUSE_PER_LOOK * (time.thread_time() - started))
        return [Outcome(item.id, backoff=Backoff(pause, pause))]
    park = Park(item.id, _CURES, snapshot.position)
    return [Outcome(item.id, park=park, wake_at=min([*retries, *resting.values()], default=None))]


def _rest(runtime: Runtime, failures: dict[str, str]) -> dict[str, float]:
    initial = runtime.settings.migration_backoff
    return rest_vms(runtime.store, failures, Backoff(initial, max(initial, _LONGEST_REST)))


def _delete_finished(runtime: Runtime, migrations: Iterable[Migration], tally: Tally) -> int:
    """Gives how many are left. Each of those keeps only its own VM from moving."""
    calls = [
        Call(
            "DELETE",
            MIGRATIONS.resource.path(each.namespace, each.name),
            {"preconditions": {"uid": each.uid}},
        )
        for each in migrations
        if each.ours and each.finished and not each.terminating
    ]
    failed = [
        reply for reply in runtime.api.send_all(calls) if not reply.ok and reply.status not in (404, 409)
    ]
    if failed:
        log.warning("finished migrations are to be deleted later: %s", failed[0].message)
    tally["finished migrations deleted"] += len(calls) - len(failed)
    return len(failed)


def _listed(runtime: Runtime) -> list[Migration]:
    listed = list_objects(runtime.api, MIGRATIONS.resource)
    return [found for raw in listed if (found := read(MIGRATIONS, raw)[0])]


def _start(runtime: Runtime, moves: list[Hold], now: float) -> dict[str, str]:
    """Gives the VMs whose migration could not be created."""
    failures = {}
    for hold in moves:
        vm = vm_of(runtime.snapshot, hold.pod)
        assert vm, "only runners of known VMs are chosen"
        manifest = migration_for(vm.namespace, hold.pod.name, vm.name)
        reply = runtime.api.send(Call("POST", MIGRATIONS.resource.path(vm.namespace), manifest))
        if reply.ok:
            log.info("moving VM %s off %s, which is past its watermark", vm.key, hold.node)
        else:
            failures[vm.key] = f"create at {now}"
            note = f"cannot move the VM off {hold.node}: {reply.message}"
            announce(runtime, [warning(runtime, vm, "FailedMigration", "Migrating", note, now)])
    return failures
