"""Decides a VM's permit.

The protocol numbers no calls, so a late one is known only by its `lastPermit`. A call lowers a permit only
if it must be about the permit that the agent holds now. Any doubt keeps the room, and passes with time.
"""

from typing import NamedTuple

from berth.model.agent import AgentCall
from berth.model.base import Part
from berth.model.guest import PLAIN, RESOURCES, charge_for, size_text
from berth.model.quantity import Amounts, larger
from berth.model.vm import VirtualMachine

ECHO_SECONDS = 30
"""How long a call about an earlier permit is taken for a late one. An agent gives up on a call after 10."""


class AgentState(Part):
    """What Berth remembers of one runner's agent."""

    held: Amounts
    """The most that the agent may believe it has."""
    since: float
    """When `held` last changed."""
    generation: int = 0
    """The VM's `metadata.generation` then. A later one shows that the agent has acted on `held`."""
    echoes: dict[str, float] = {}
    """Permits that it held lately, each with the time until which a call may still name it."""


class RunnerState(NamedTuple):
    """One runner and its VM, as the ledger has them."""

    vm: VirtualMachine
    ceiling: Amounts
    """The most that its guest could be charged: its hold and the room beside it."""
    now: float
    known_since: float
    agent: AgentState | None = None
    frozen: bool = False
    """It is migrating or ending, so it may not grow."""
    other_agent: bool = False
    """The VM's last call was about another runner."""


class Grant(NamedTuple):
    """What the VM's three annotations are to say."""

    unit: Amounts
    requested: Amounts
    permit: Amounts
    needs: Amounts = {}
    """For each resource that takes new room, the charge that must fit under the ceiling."""

    def is_recorded_in(self, vm: VirtualMachine) -> bool:
        return (self.unit, self.requested, self.permit) == (vm.unit, vm.requested, vm.permit)


class Ruling(NamedTuple):
    """The answer may be given once the grant is recorded in the VM, and the agent's state in the ledger."""

    answer: Amounts
    grant: Grant | None = None
    agent: AgentState | None = None


def rule_on(call: AgentCall, state: RunnerState) -> Ruling:
    """`grant` and `agent` are None where nothing changes."""
    vm, now = state.vm, state.now
    agent = state.agent or AgentState(held=vm.permit, since=state.known_since)
    # A guest that is larger than its permit shows that its agent does still hold an earlier one.
    has_outgrown = larger(vm.use, agent.held) != agent.held
    is_late = call.last_permit != agent.held and _is_echo(call.last_permit, agent, now) and not has_outgrown
    if vm.permit and (is_late or (state.frozen and state.other_agent)):
        return Ruling(_smaller(call.wanted, larger(vm.use, _smaller(vm.permit, agent.held))))

    kept = {} if _may_lower(call, state, agent) else agent.held
    # What the agent really holds needs no room. Only before Berth's first answer can that be news.
    credible = agent.held if state.agent else larger(vm.most, vm.size)
    owed = larger(vm.use, kept, _smaller(call.wanted, call.last_permit, credible))
    grant = _toward(call.wanted, call.unit, owed, state)
    answer = _smaller(call.wanted, grant.permit)

    held = larger(answer, kept)
    told = None
    if held != agent.held or not state.agent:
        echoes = {permit: until for permit, until in agent.echoes.items() if until > now}
        ended = [permit for permit in (agent.held, call.last_permit) if permit and permit != held]
        echoes |= {size_text(permit): now + ECHO_SECONDS for permit in ended}
        told = AgentState(held=held, since=now, generation=vm.generation, echoes=echoes)
    return Ruling(answer, None if grant.is_recorded_in(vm) else grant, told)


def unmet(vm: VirtualMachine) -> bool:
    return bool(vm.unit and vm.permit) and larger(vm.size, vm.requested) != vm.size


def further_growth(state: RunnerState) -> Grant | None:
    """What can be granted now of the agent's last request, if anything."""
    vm = state.vm
    if not unmet(vm) or vm.broken:
        return None
    grant = _toward(vm.requested, vm.unit, vm.size, state)
    return grant if grant.needs else None


def _may_lower(call: AgentCall, state: RunnerState, agent: AgentState) -> bool:
    if larger(call.wanted, state.vm.use) != call.wanted:
        return False  # an agent shrinks the guest before it says so
    if state.now > agent.since + ECHO_SECONDS:
        return True
    if not state.agent:
        return not call.last_permit or larger(call.last_permit, agent.held) == call.last_permit
    held_before = _is_echo(call.last_permit, agent, state.now)
    return call.last_permit == agent.held and (not held_before or state.vm.generation > agent.generation)


def _is_echo(permit: Amounts, agent: AgentState, now: float) -> bool:
    return bool(permit) and agent.echoes.get(size_text(permit), 0) > now


def _toward(wanted: Amounts, unit: Amounts, owed: Amounts, state: RunnerState) -> Grant:
    """Moves each resource toward `wanted`: never below `owed`, and up by whole units of the room."""
    vm = state.vm
    permit = larger(owed, _smaller(wanted, vm.permit))
    grown = {}
    for resource in () if state.frozen else RESOURCES:
        room = state.ceiling[resource] * vm.overcommit.get(resource, PLAIN) // PLAIN - permit[resource]
        step = min(wanted[resource] - permit[resource], room // unit[resource] * unit[resource])
        if step > 0:
            grown[resource] = permit[resource] + step
    return Grant(unit, wanted, permit | grown, charge_for(grown, vm.overcommit))


def _smaller(*sizes: Amounts) -> Amounts:
    return {resource: min(size.get(resource, 0) for size in sizes) for resource in RESOURCES}
