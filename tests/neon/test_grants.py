"""The grant rule, with no server."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from berth.model.agent import AgentCall, answer_text
from berth.model.vm import VirtualMachine
from berth.policy.grants import ECHO_SECONDS, RunnerState, rule_on

GI = 2**30


def size(cpus, gibibytes=1):
    return {"cpu": round(cpus * 1000), "memory": gibibytes * GI} if cpus else {}


UNIT = size(0.25)


def call(wanted, last=None):
    return AgentCall("default", "db-runner", UNIT, size(wanted), size(last))


class Ledger:
    """One VM's account, changed as the scripts would."""

    def __init__(self, use=1, permit=1, ceiling=8, overcommit=None, frozen=False):
        sizes = {"use": size(use), "permit": size(permit), "most": size(6), "overcommit": overcommit or {}}
        vm = VirtualMachine(namespace="default", name="db", autoscaling=True, **sizes)
        self.state = RunnerState(vm, size(ceiling, 8), now=0, known_since=0, frozen=frozen)

    @property
    def permit(self):
        return self.state.vm.permit["cpu"] / 1000

    def answer(self, request):
        ruling = rule_on(request, self.state)
        if ruling.grant:
            self.change(unit=ruling.grant.unit, requested=ruling.grant.requested, permit=ruling.grant.permit)
            ruling = rule_on(request, self.state)
        assert ruling.grant is None, "a ruling settles once it is recorded"
        self.state = self.state._replace(agent=ruling.agent or self.state.agent)
        return ruling.answer["cpu"] / 1000

    def resize(self, cpus):
        self.change(use=size(cpus), generation=self.state.vm.generation + 1)

    def change(self, **fields):
        self.state = self.state._replace(vm=self.state.vm.model_copy(update=fields))

    def wait(self):
        self.state = self.state._replace(now=self.state.now + ECHO_SECONDS + 1)


FIRST_CALLS = {
    "all that is asked": ({}, call(2.1, 1), 2.1, 2.1),
    "the room is rounded down to units": ({"ceiling": 1.6}, call(2, 1), 1.5, 1.5),
    "an exact fit": ({"ceiling": 2}, call(2, 1), 2, 2),
    "a node that is over": ({"ceiling": -3}, call(2, 1), 1, 1),
    "overcommit": ({"ceiling": 2, "overcommit": {"cpu": 1500}}, call(4, 1), 3, 3),
    "a migrating VM": ({"frozen": True}, call(2, 1), 1, 1),
    "use above the permit": ({"use": 2, "ceiling": 1}, call(3, 1), 2, 2),
    "a held permit needs no room": ({"permit": 0, "ceiling": 1}, call(4, 3), 3, 3),
    "a claim beyond the VM's maximum": ({"ceiling": 1}, call(64, 64), 6, 6),
    "a shrink": ({"permit": 3}, call(1, 3), 1, 1),
    "a shrink below the use": ({"use": 3, "permit": 3}, call(1, 3), 1, 3),
    "a new agent": ({"permit": 3}, call(1), 1, 1),
    "perhaps from before a rebuild": ({"permit": 3}, call(1, 1), 1, 3),
}


@pytest.mark.parametrize(("state", "request_", "answer", "permit"), FIRST_CALLS.values(), ids=FIRST_CALLS)
def test_a_first_call(state, request_, answer, permit):
    ledger = Ledger(**state)
    assert (ledger.answer(request_), ledger.permit) == (answer, permit)


def test_a_permit_that_was_never_issued_gets_only_free_room():
    ledger = Ledger(ceiling=2)
    ledger.answer(call(1))
    assert ledger.answer(call(5, 5)) == 2


def test_a_permit_whose_answer_was_lost_is_given_back_in_time():
    ledger = Ledger()
    ledger.answer(call(3, 1))
    assert (ledger.answer(call(1, 1)), ledger.permit) == (1, 3)
    ledger.wait()
    assert (ledger.answer(call(1, 1)), ledger.permit) == (1, 1)


def test_an_agent_that_missed_the_answer_to_its_shrink_and_grew_back_is_heard():
    ledger = Ledger(permit=3)
    ledger.answer(call(3, 3))
    ledger.answer(call(1, 3))
    ledger.resize(3)
    assert (ledger.answer(call(3, 3)), ledger.permit) == (3, 3)
    assert (ledger.answer(call(4, 3)), ledger.permit) == (4, 4)


def test_a_late_call_about_a_migrations_source_leaves_the_targets_permit_alone():
    ledger = Ledger(permit=3, frozen=True)
    ledger.state = ledger.state._replace(other_agent=True)
    assert (ledger.answer(call(1)), ledger.permit, ledger.state.agent) == (1, 3, None)


def test_a_guest_that_swings_between_two_sizes_is_followed_at_once():
    ledger = Ledger()
    for _ in range(3):
        ledger.resize(ledger.answer(call(3, 1)))
        ledger.resize(1)
        assert (ledger.answer(call(1, 3)), ledger.permit) == (1, 1)


@given(st.lists(st.tuples(st.integers(1, 4), st.lists(st.integers(0, 99), max_size=3)), max_size=12))
def test_no_late_call_takes_the_permit_below_what_the_agent_holds(steps):
    ledger, held, use, sent = Ledger(ceiling=3), None, 1, []
    for wanted, replays in [(1, []), *steps]:
        if wanted < use:
            ledger.resize(use := wanted)
        sent.append(call(wanted, held))
        held = ledger.answer(sent[-1])
        assert use <= held <= min(wanted, 3)
        for index in replays:  # between the answer and the resize, when the use is no floor
            ledger.answer(sent[index % len(sent)])
            assert held <= ledger.permit <= 3
        if held > use:
            ledger.resize(use := held)


@pytest.mark.parametrize(
    ("cpu", "memory", "text"),
    [
        (2000, 4 * GI, '{"vCPUs":2,"mem":"4Gi"}'),
        (1250, 1536 * 2**20, '{"vCPUs":"1250m","mem":"1536Mi"}'),
        (1, 1500, '{"vCPUs":"1m","mem":"1500"}'),
        (250, 1023, '{"vCPUs":"250m","mem":1023}'),
    ],
)
def test_a_permit_is_written_as_neon_writes_it(cpu, memory, text):
    assert answer_text({"cpu": cpu, "memory": memory}) == f'{{"permit":{text}}}'
