"""A pod's whole cycle, from top to bottom. The phases have kube-scheduler's names, where it has one.

| Phase          | Lane            | What it does                                                      |
|----------------|-----------------|-------------------------------------------------------------------|
| PreEnqueue     | decide / search | Sets aside pods that are gated, ended, placed or await others     |
| offer          | decide / search | Lets the parked groups ahead have the free room first             |
| Filter, Score  | decide / search | Chooses nodes on the snapshot, or else victims (PostFilter)       |
| Reserve        | decide / search | Commits the choices to the ledger, in the order of the line       |
| park           | decide / search | Tells each refused pod why, and parks it until that may change    |
| make room      | decide / search | Moves slots for pinned consumers, and marks displaced bookings    |
| PreBind, Bind  | write           | Binds volumes and devices, and then the pod: see `binding.py`     |

Every attempt starts from the ledger as it is, so a worker may die between any two phases.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import NamedTuple

from berth.model.hold import HoldState
from berth.model.kinds import REQUESTS, VMS
from berth.model.pod import Pod
from berth.placement.arrays import Mask
from berth.placement.bookings.placer import BookingPlacer
from berth.placement.bookings.waiting import held_back, names_unseen_request
from berth.placement.filtering import Refusal
from berth.placement.placer import Decision, Placement
from berth.placement.sizing import sized
from berth.placement.time_limit import OverTime, time_limit
from berth.settings import Lane
from state import ledger, standing_back
from state.queue import POD_QUEUE, SLOW_POD_QUEUE, Backoff, Batch, Item, Outcome, Park
from tasks import line
from tasks.devices.deallocation import note_refusal
from tasks.drain import Tally, drain
from tasks.gangs.joining import await_gang
from tasks.parking import park, probe, without_vm
from tasks.preemption import RENEWAL_SECONDS
from tasks.refusals import tell_why
from tasks.relists import await_list, is_really_gone
from tasks.requests.making_room import make_room, with_booked_room
from tasks.runtime import Runtime
from tasks.time_limits import LONGEST_SEARCH

_ROUNDS = 3
_BRIEF_SECONDS = 0.4  # in the search lane, for all but a batch's first pod, and for all under the turn
_TOO_COSTLY = (
    f"Berth gave up on this pod after {LONGEST_SEARCH} s of CPU: its constraints cost too much to judge"
)
_TOO_COSTLY_BACKOFF = Backoff(600, 3600)


def schedule(runtime: Runtime) -> str:
    return drain(runtime, POD_QUEUE, attempt, probe, when_idle=line.offer_to_all)


def schedule_costly(runtime: Runtime) -> str:
    return drain(runtime, SLOW_POD_QUEUE, attempt, probe)


class _Choices(NamedTuple):
    placer: BookingPlacer
    """It has the nominations that go with the decisions."""
    decisions: list[Decision]
    too_slow: list[Pod]

    @property
    def placements(self) -> list[Placement]:
        return [decision for _, decision in self.decisions if isinstance(decision, Placement)]

    @property
    def nodes(self) -> set[str]:
        nominations = (each.nomination for each in self.placer.renominations.values())
        return {hold.node for hold in (*(each.hold for each in self.placements), *nominations) if hold}


def attempt(runtime: Runtime, batch: Batch, tally: Tally) -> list[Outcome]:
    """If another worker's commit gets in first, this one takes the turn and decides again, alone."""
    outcomes: dict[str, Outcome] = {}
    lost_nodes: set[str] = set()
    for round_number in range(_ROUNDS):
        if round_number:
            ledger.take_turn(runtime.store, batch.owner)
        _catch_up(runtime, batch)
        items = [item for item in batch.items if item.id not in outcomes]
        pods, set_aside = _pre_enqueue(runtime, batch, items, tally)
        ranks = {item.id: item.rank for item in items}
        pods = _offer(runtime, batch, pods, ranks)
        choices = _filter_and_score(runtime, batch, pods, ranks, lost_nodes)
        held, is_whole = _reserve(runtime, batch, choices, ranks, has_turn=round_number > 0)

        tally["placed"] += len(held or ())
        outcomes |= {each.id: each for each in (*set_aside, *_too_slow(runtime, batch, choices, tally))}
        outcomes |= {uid: Outcome(uid, lane=Lane.WRITE) for uid in held or ()}
        # After a lost placement the refusals are made again too: they may rest on room that it left.
        if is_whole:
            refused = [(pod, each) for pod, each in choices.decisions if isinstance(each, Refusal)]
            outcomes |= {each.id: each for each in _park(runtime, batch, choices.placer, refused, tally)}
            for pod in make_room(runtime, batch, choices.placer):
                outcomes.pop(pod.uid, None)
        if is_whole or held is None:
            break
        lost_nodes = choices.nodes
    tally["put back in line"] += len(batch.items) - len(outcomes)
    return [outcomes.get(item.id) or Outcome(item.id, again=True, lane=batch.lane) for item in batch.items]


def _catch_up(runtime: Runtime, batch: Batch) -> None:
    runtime.catch_up()
    # The batches ahead may use the freed room up. Then nobody need be woken for it.
    if batch.is_behind and line.has_hopeful(runtime):
        line.wait_for_those_ahead(runtime, batch)
        runtime.catch_up()


def _pre_enqueue(
    runtime: Runtime, batch: Batch, items: list[Item], tally: Tally
) -> tuple[list[Pod], list[Outcome]]:
    """The pods that need a node, as they will be charged, and the outcomes of the others."""
    pods, outcomes, refused = [], [], []
    told: list[tuple[Pod, str]] = []
    joins: dict[object, bool] = {}
    yielded = standing_back.yielded_names(runtime.store, runtime.settings)
    for item in items:
        pod, hold = Pod.decode(item.body), runtime.snapshot.holds.get(item.id)
        if hold and hold.state is HoldState.BINDING:
            outcomes.append(Outcome(item.id, lane=Lane.WRITE))  # its Binding may have been sent
        elif hold or pod.gated or pod.terminating:
            outcomes.append(Outcome(item.id))
        elif pod.scheduler in yielded:
            outcomes.append(Outcome(item.id, park=standing_back.PARK))
            tally["left to kube-scheduler"] += 1
        elif pod.shape.ticket and (waiting := _await_request(runtime, item, pod, batch.now, told)):
            outcomes.append(waiting)
            tally["waiting for a request"] += 1
        elif pod.shape.gang and (waiting := await_gang(runtime, item, pod, joins)):
            outcomes.append(waiting)
            tally["waiting for a gang"] += 1
        elif measured := sized(runtime.snapshot, pod):
            pods.append(measured)
        elif is_really_gone(runtime, item, VMS):
            refused.append((pod, without_vm(pod)))
        else:
            outcomes.append(Outcome(item.id, park=await_list(runtime, item, VMS)))
            tally["waiting for a list of VMs"] += 1
    if told:
        tell_why(runtime, told)
    return pods, outcomes + (_park(runtime, batch, runtime.placer(), refused, tally) if refused else [])


def _await_request(
    runtime: Runtime, item: Item, pod: Pod, now: float, told: list[tuple[Pod, str]]
) -> Outcome | None:
    """None if the consumer may be placed. Adds to `told` what it is to be told."""
    snapshot = runtime.snapshot
    if refusal := held_back(snapshot, pod):
        told.append((pod, refusal.message))
        return Outcome(item.id, park=Park(pod.shape.ticket, refusal.cures, snapshot.position))
    if not names_unseen_request(snapshot, pod):
        return None
    # `kubectl apply` may create the Job first. Afterwards a list tells a missing request from a late one.
    if now < (due := item.arrived + runtime.settings.request_wait):
        park = Park(pod.shape.ticket, frozenset({REQUESTS.name}), snapshot.position)
        return Outcome(item.id, park=park, wake_at=due)
    if is_really_gone(runtime, item, REQUESTS):
        return None
    return Outcome(item.id, park=await_list(runtime, item, REQUESTS))


def _offer(runtime: Runtime, batch: Batch, pods: list[Pod], ranks: Mapping[str, str]) -> list[Pod]:
    """The pods that no woken group is ahead of."""
    if not pods:
        return []
    first = line.offer_room(runtime, [ranks[pod.uid] for pod in pods])
    return [pod for pod in pods if ranks[pod.uid] < first]


def _filter_and_score(
    runtime: Runtime, batch: Batch, pods: list[Pod], ranks: Mapping[str, str], lost_nodes: set[str]
) -> _Choices:
    if batch.lane is Lane.SEARCH:
        return _search_again(runtime, pods, lost_nodes) if lost_nodes else _search(runtime, pods)
    # Alike pods are decided fastest together. That is fair unless a pod then loses room to a later one.
    placer = runtime.placer()
    placer.expect(pods)
    choices = _decide_quickly(runtime, placer, placer.grouped(pods))
    if _is_in_order(choices, pods, ranks):
        return choices
    placer, too_slow = runtime.placer(), {pod.uid for pod in choices.too_slow}
    runs = groupby((pod for pod in pods if pod.uid not in too_slow), placer.group_of)
    again = _decide_quickly(runtime, placer, [list(run) for _, run in runs])
    return again._replace(too_slow=choices.too_slow + again.too_slow)


def _reserve(
    runtime: Runtime, batch: Batch, choices: _Choices, ranks: Mapping[str, str], *, has_turn: bool
) -> tuple[set[str] | None, bool]:
    """The pods that now hold room, or None if others are ahead in line. And whether every choice stood."""
    placements, renominations = choices.placements, choices.placer.renominations
    takers = [each.hold.id for each in placements if not each.hold.slot]  # a slot is the pod's already
    takers += [uid for uid, each in renominations.items() if each.is_new]
    is_its_turn = not takers or line.may_commit(runtime, batch, max(ranks[uid] for uid in takers))
    if not (is_its_turn and (placements or renominations)):
        if has_turn:
            ledger.end_turn(runtime.store, batch.owner)
        return (set(), True) if is_its_turn else (None, False)
    position = runtime.snapshot.position
    stood = ledger.commit(runtime.store, batch.owner, position, placements, renominations.values())
    return {each.hold.id for each in placements} & stood, len(stood) >= len(placements) + len(renominations)


def _park(
    runtime: Runtime,
    batch: Batch,
    placer: BookingPlacer,
    refused: Sequence[tuple[Pod, Refusal]],
    tally: Tally,
) -> list[Outcome]:
    tell_why(runtime, with_booked_room(runtime, refused))
    tally["refused"] += len(refused)
    outcomes, parks = [], {}
    for pod, refusal in refused:
        note_refusal(runtime, pod, refusal)
        group = placer.group_of(pod)
        if (group, id(refusal)) not in parks:
            parks[group, id(refusal)] = park(placer, pod, refusal, group)
        renewal = batch.now + RENEWAL_SECONDS if pod.uid in placer.renominations else None
        outcomes.append(Outcome(pod.uid, park=parks[group, id(refusal)], wake_at=renewal))
    return outcomes


def _too_slow(runtime: Runtime, batch: Batch, choices: _Choices, tally: Tally) -> list[Outcome]:
    if batch.lane is Lane.DECIDE:
        tally["moved to the search lane"] += len(choices.too_slow)
        return [Outcome(pod.uid, lane=Lane.SEARCH) for pod in choices.too_slow]
    tell_why(runtime, [(pod, _TOO_COSTLY) for pod in choices.too_slow])
    tally["refused"] += len(choices.too_slow)
    return [Outcome(pod.uid, backoff=_TOO_COSTLY_BACKOFF, lane=Lane.SEARCH) for pod in choices.too_slow]


# Filter and Score, within each lane's time limit


def _decide_quickly(runtime: Runtime, placer: BookingPlacer, groups: list[list[Pod]]) -> _Choices:
    decisions, too_slow = [], []
    with placer.snapshot.what_if():
        for alike in groups:
            place = partial(_place, placer, alike)
            try:
                decisions += runtime.limits.run(Lane.DECIDE, alike[0].namespace, place, len(alike))
            except OverTime:
                too_slow += alike
    return _Choices(placer, decisions, too_slow)


def _is_in_order(choices: _Choices, pods: list[Pod], ranks: Mapping[str, str]) -> bool:
    """Whether no pod was refused, or left undecided, after a pod behind it had been given room."""
    last_served = ""
    for pod, decision in choices.decisions:
        if ranks[pod.uid] < last_served and not isinstance(decision, Placement):
            return False
        if isinstance(decision, Placement) or pod.uid in choices.placer.renominations:
            last_served = max(last_served, ranks[pod.uid])
    decided = {pod.uid for pod, _ in choices.decisions} | {pod.uid for pod in choices.too_slow}
    return all(ranks[pod.uid] > last_served for pod in pods if pod.uid not in decided)


def _search(runtime: Runtime, pods: list[Pod]) -> _Choices:
    """The first pod gets all the time that it needs. The others follow as far as that is quick."""
    placer = runtime.placer()
    with placer.snapshot.what_if():
        try:
            decisions = runtime.limits.run(Lane.SEARCH, "", partial(_place, placer, pods[:1]))
        except OverTime:
            return _Choices(placer, [], placer.grouped(pods)[0])
        return _Choices(placer, decisions + _briefly(placer, pods[1:]), [])


def _search_again(runtime: Runtime, pods: list[Pod], nodes: set[str]) -> _Choices:
    """Others wait for the turn, so this looks only at the nodes that the long search chose."""
    placer = runtime.placer()
    with placer.snapshot.what_if():
        if any(pod.shape.ticket for pod in pods):  # a consumer's slots narrow its search already
            return _Choices(placer, _briefly(placer, pods), [])
        decisions = _briefly(placer, pods, placer.snapshot.nodes.named(nodes))
    # Refusals are dropped, since the other nodes were not tried.
    placer.renominations = {uid: each for uid, each in placer.renominations.items() if each.is_new}
    return _Choices(placer, [each for each in decisions if isinstance(each[1], Placement)], [])


def _briefly(placer: BookingPlacer, pods: list[Pod], within: Mask | None = None) -> list[Decision]:
    decisions: list[Decision] = []
    with suppress(OverTime), time_limit(_BRIEF_SECONDS):
        for pod in pods:
            decisions += _place(placer, [pod], within)
    return decisions


def _place(placer: BookingPlacer, pods: list[Pod], within: Mask | None = None) -> list[Decision]:
    """If it runs out of time, its holds and nominations are undone."""
    try:
        with placer.snapshot.atomic():
            return placer.place(pods, within)
    except OverTime:
        for pod in pods:
            placer.renominations.pop(pod.uid, None)
        raise
