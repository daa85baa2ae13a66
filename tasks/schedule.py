"""The task that places pods: take a batch, decide on the snapshot, commit, and hand on to be bound."""

import re
from contextlib import suppress
from functools import partial

from berth.model.cures import BOOKED
from berth.model.hold import HoldState
from berth.model.kinds import VMS
from berth.model.pod import Pod
from berth.placement.arrays import Mask
from berth.placement.filtering import Refusal
from berth.placement.placer import Decision, Placement, Placer
from berth.placement.preemption.placer import PreemptingPlacer
from berth.placement.sizing import sized
from berth.placement.time_limit import OverTime, time_limit
from berth.settings import Lane
from state import ledger
from state.queue import POD_QUEUE, SLOW_POD_QUEUE, Backoff, Batch, Item, Outcome, Park
from tasks.devices.deallocation import note_refusal
from tasks.drain import Tally, drain
from tasks.preemption import RENEWAL_SECONDS
from tasks.refusals import tell_why
from tasks.relists import await_list, is_really_gone
from tasks.runtime import Runtime
from tasks.time_limits import LONGEST_SEARCH

_ROUNDS = 3
_FOLLOWER_SECONDS = 0.4  # in the search lane, for all but a batch's first pod, and for all under the turn
_TOO_COSTLY = (
    f"Berth gave up on this pod after {LONGEST_SEARCH} s of CPU: its constraints cost too much to judge"
)
_TOO_COSTLY_BACKOFF = Backoff(600, 3600)


def schedule(runtime: Runtime) -> str:
    return drain(runtime, POD_QUEUE, attempt, probe)


def schedule_costly(runtime: Runtime) -> str:
    return drain(runtime, SLOW_POD_QUEUE, attempt, probe)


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
        self.refused: list[tuple[Pod, str]] = []
        self.outcomes: dict[str, Outcome] = {}
        self.lost_nodes: set[str] = set()
        """The nodes of the choices that another commit overtook."""

    def run(self) -> list[Outcome]:
        for round_number in range(_ROUNDS):
            if round_number:
                ledger.take_turn(self.runtime.store, self.batch.owner)
            if self._decide_and_commit(has_turn=round_number > 0):
                break
        tell_why(self.runtime, self.refused)
        self.tally["refused"] += len(self.refused)
        put_off = partial(Outcome, again=True, lane=self.batch.lane)
        return [self.outcomes.get(item.id) or put_off(item.id) for item in self.batch.items]

    def _decide_and_commit(self, *, has_turn: bool) -> bool:
        """Whether every choice stood."""
        store, owner = self.runtime.store, self.batch.owner
        placer = self.runtime.placer()
        items = [item for item in self.batch.items if item.id not in self.outcomes]
        pods = [pod for item in items if (pod := self._to_place(placer, item))]
        with placer.snapshot.what_if():
            if self.batch.lane is Lane.DECIDE:
                decisions = self._decide_quickly(placer, pods)
            elif has_turn:
                decisions = self._search_again(placer, pods)
            else:
                decisions = self._search(placer, pods)
        placements = [decision for _, decision in decisions if isinstance(decision, Placement)]
        renominations, position = placer.renominations.values(), placer.snapshot.position
        choices = len(placements) + len(renominations)
        held = ledger.commit(store, owner, position, placements, renominations) if choices else set()
        if has_turn and not choices:
            ledger.end_turn(store, owner)
        for hold in (each.hold for each in placements if each.hold.id in held):
            self.outcomes[hold.id] = Outcome(hold.id, lane=Lane.WRITE)
            self.tally["placed"] += 1
        if len(held) < choices:
            # The refusals go back too: they may rest on room that a lost placement did not take.
            chosen = [each.hold for each in placements] + [each.nomination for each in renominations]
            self.lost_nodes = {hold.node for hold in chosen if hold}
            return False
        for pod, decision in decisions:
            if isinstance(decision, Refusal):
                self._refuse(placer, pod, decision)
        return True

    def _decide_quickly(self, placer: PreemptingPlacer, pods: list[Pod]) -> list[Decision]:
        decisions = []
        for alike in _groups(placer, pods):
            place = partial(_place, placer, alike)
            try:
                decisions += self.runtime.limits.run(Lane.DECIDE, alike[0].namespace, place, len(alike))
            except OverTime:
                self.outcomes |= {pod.uid: Outcome(pod.uid, lane=Lane.SEARCH) for pod in alike}
                self.tally["moved to the search lane"] += len(alike)
        return decisions

    def _search(self, placer: PreemptingPlacer, pods: list[Pod]) -> list[Decision]:
        """The first pod gets all the time that it needs. The others follow as far as that is quick."""
        if not pods:
            return []
        first = pods[0]
        try:
            decisions = self.runtime.limits.run(Lane.SEARCH, "", partial(_place, placer, [first]))
        except OverTime:
            for pod in _groups(placer, pods)[0]:
                self.refused.append((pod, _TOO_COSTLY))
                self.outcomes[pod.uid] = Outcome(pod.uid, backoff=_TOO_COSTLY_BACKOFF, lane=Lane.SEARCH)
            return []
        return decisions + _briefly(placer, pods[1:])

    def _search_again(self, placer: PreemptingPlacer, pods: list[Pod]) -> list[Decision]:
        """Others wait for the turn, so this looks only at the nodes that the long search chose."""
        if any(pod.shape.ticket for pod in pods):  # a consumer's slots narrow its search already
            return _briefly(placer, pods)
        decisions = _briefly(placer, pods, placer.snapshot.nodes.named(self.lost_nodes))
        placer.renominations = {uid: each for uid, each in placer.renominations.items() if each.is_new}
        return [each for each in decisions if isinstance(each[1], Placement)]

    def _to_place(self, placer: PreemptingPlacer, item: Item) -> Pod | None:
        """The pod as it will be charged, or None if it is dealt with otherwise."""
        pod = Pod.decode(item.body)
        hold = placer.snapshot.holds.get(item.id)
        if hold and hold.state is HoldState.BINDING:
            self.outcomes[item.id] = Outcome(item.id, lane=Lane.WRITE)  # its Binding may have been sent
        elif hold or pod.gated or pod.terminating:
            self.outcomes[item.id] = Outcome(item.id)
        elif measured := sized(placer.snapshot, pod):
            return measured
        elif is_really_gone(self.runtime, item, VMS):
            self._refuse(placer, pod, _without_vm(pod))
        else:
            self.outcomes[item.id] = Outcome(item.id, park=await_list(self.runtime, item, VMS))
            self.tally["waiting for a list of VMs"] += 1
        return None

    def _refuse(self, placer: PreemptingPlacer, pod: Pod, refusal: Refusal) -> None:
        note_refusal(self.runtime, pod, refusal)
        self.refused.append((pod, refusal.message))
        renewal = self.batch.now + RENEWAL_SECONDS if pod.uid in placer.renominations else None
        self.outcomes[pod.uid] = Outcome(pod.uid, park=_park(placer, pod, refusal), wake_at=renewal)


def _groups(placer: Placer, pods: list[Pod]) -> list[list[Pod]]:
    groups: dict[str, list[Pod]] = {}
    for pod in pods:
        groups.setdefault(placer.group_of(pod), []).append(pod)
    return list(groups.values())


def _place(placer: PreemptingPlacer, pods: list[Pod], within: Mask | None = None) -> list[Decision]:
    """Leaves no trace if it runs out of time."""
    try:
        with placer.snapshot.atomic():
            return placer.place(pods, within)
    except OverTime:
        for pod in pods:
            placer.renominations.pop(pod.uid, None)
        raise


def _briefly(placer: PreemptingPlacer, pods: list[Pod], within: Mask | None = None) -> list[Decision]:
    decisions: list[Decision] = []
    with suppress(OverTime), time_limit(_FOLLOWER_SECONDS):
        for pod in pods:
            decisions += _place(placer, [pod], within)
    return decisions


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
