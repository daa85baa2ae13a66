"""The task that places pods: take a batch, decide on the snapshot, commit, bind."""

import re

from berth.model.cures import BOOKED
from berth.model.hold import Hold, HoldState
from berth.model.kinds import VMS
from berth.model.pod import Pod
from berth.placement.devices.fit import UNFINISHED
from berth.placement.filtering import Refusal
from berth.placement.placer import Placement, Placer
from berth.placement.preemption.placer import PreemptingPlacer
from berth.placement.sizing import sized
from state import ledger
from state.queue import POD_QUEUE, Backoff, Batch, Item, Outcome, Park
from tasks.binding import Binder
from tasks.devices.deallocation import note_refusal
from tasks.drain import Tally, drain
from tasks.preemption import RENEWAL_SECONDS
from tasks.refusals import tell_why
from tasks.relists import await_list, is_really_gone
from tasks.runtime import Runtime

_ROUNDS = 3
_RESUMING = Backoff(0.5, 60)


def schedule(runtime: Runtime) -> str:
    return drain(runtime, POD_QUEUE, attempt, probe)


def attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    return _Attempt(runtime, batch, tally).run()


def probe(runtime: Runtime, item: Item) -> int | Park:
    placer = PreemptingPlacer(runtime.snapshot, runtime.settings)
    pod = Pod.decode(item.body)
    measured = sized(runtime.snapshot, pod)
    found = placer.headroom(measured) if measured else _without_vm(pod)
    if not isinstance(found, Refusal):
        return found
    note_refusal(runtime, pod, found)
    return _park(placer, pod, found)


class _Attempt:
    def __init__(self, runtime: Runtime, batch: Batch, tally: Tally) -> None:
        self.runtime = runtime
        self.batch = batch
        self.tally = tally
        self.holds: list[Hold] = []
        self.refused: list[tuple[Pod, str]] = []
        self.outcomes: list[Outcome] = []

    def run(self) -> list[Outcome]:
        items = self.batch.items
        for round_number in range(_ROUNDS):
            if round_number:
                ledger.take_turn(self.runtime.store, self.batch.owner)
            items = self._decide_and_commit(items, has_turn=round_number > 0)
            if not items:
                break
        tell_why(self.runtime, self.refused)
        self.tally["refused"] += len(self.refused)
        bound = Binder(self.runtime, self.batch, self.tally).bind(self.holds)
        return self.outcomes + bound + [Outcome(item.id, again=True) for item in items]

    def _decide_and_commit(self, items: list[Item], *, has_turn: bool) -> list[Item]:
        """Gives the items that must be decided again."""
        store, owner = self.runtime.store, self.batch.owner
        placer = self.runtime.placer()
        pods = [pod for item in items if (pod := self._to_place(placer, item))]
        with placer.snapshot.what_if():
            decisions = placer.place(pods)

        placements = [decision for _, decision in decisions if isinstance(decision, Placement)]
        renominations, position = placer.renominations.values(), placer.snapshot.position
        choices = len(placements) + len(renominations)
        held = ledger.commit(store, owner, position, placements, renominations) if choices else set()
        if has_turn and not choices:
            ledger.end_turn(store, owner)
        self.holds += [
            each.hold._replace(since=self.batch.now) for each in placements if each.hold.id in held
        ]

        if len(held) < choices:
            # The refusals go back too: they may rest on room that a lost placement did not take.
            undecided = {pod.uid for pod in pods} - held
            return [item for item in items if item.id in undecided]
        for pod, decision in decisions:
            if isinstance(decision, Refusal):
                self._refuse(placer, pod, decision)
        put_off = {pod.uid for pod in pods} - {pod.uid for pod, _ in decisions}
        self.outcomes += [Outcome(uid, again=True) for uid in put_off]
        return []

    def _to_place(self, placer: PreemptingPlacer, item: Item) -> Pod | None:
        """The pod as it will be charged, or None if it is dealt with otherwise."""
        pod = Pod.decode(item.body)
        hold = placer.snapshot.holds.get(item.id)
        if hold and hold.state is HoldState.BINDING:
            # Its Binding may have been sent, so the same one is sent again.
            self.holds.append(hold._replace(pod=hold.pod._replace(terminating=pod.terminating)))
        elif hold or pod.gated or pod.terminating:
            self.outcomes.append(Outcome(item.id))
        elif measured := sized(placer.snapshot, pod):
            return measured
        elif is_really_gone(self.runtime, item, VMS):
            self._refuse(placer, pod, _without_vm(pod))
        else:
            self.outcomes.append(Outcome(item.id, park=await_list(self.runtime, item, VMS)))
            self.tally["waiting for a list of VMs"] += 1
        return None

    def _refuse(self, placer: PreemptingPlacer, pod: Pod, refusal: Refusal) -> None:
        note_refusal(self.runtime, pod, refusal)
        self.refused.append((pod, refusal.message))
        renewal = self.batch.now + RENEWAL_SECONDS if pod.uid in placer.renominations else None
        # No change in the cluster need follow a search that was cut short, so a timer has it go on.
        backoff = _RESUMING if UNFINISHED in refusal.message else None
        self.outcomes.append(
            Outcome(pod.uid, park=_park(placer, pod, refusal), backoff=backoff, wake_at=renewal)
        )


def _without_vm(pod: Pod) -> Refusal:
    assert pod.shape.runner
    return Refusal(f'VirtualMachine "{pod.shape.runner.vm}" not found', frozenset({VMS.name}))


def _park(placer: Placer, pod: Pod, refusal: Refusal) -> Park:
    # The gist leaves out the counts, which change with every pod that comes or goes.
    gist = " ".join(sorted(set(re.findall(r"[^\s\d,.]+", refusal.message))))
    cures = refusal.cures | {BOOKED} if pod.shape.ticket else refusal.cures
    if pod.shape.runner:
        cures |= {VMS.name}  # its VM sizes it
    return Park(placer.group_of(pod), cures, placer.snapshot.position, gist)
