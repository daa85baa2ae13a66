"""Holds what a rule declares, and what each feature does, against what its `rejections` actually say."""

from contextlib import contextmanager
from functools import cached_property
from itertools import product
from unittest.mock import patch

from berth.model.cures import PLACED, RELEASED
from berth.model.hold import HoldState, hold_for
from berth.model.kinds import KINDS, NODES, REQUESTS
from berth.model.pod import Pod
from berth.model.requests.booking import Booking, PodSet, empty_slots
from berth.model.requests.request import Request
from berth.model.shape import cut_shape
from berth.placement import profile
from berth.placement.bookings.damage import damaged
from berth.placement.bookings.fitting import Fit, fit
from berth.placement.bookings.keeping import room_to_keep
from berth.placement.filtering import eligible, filter_nodes, refusal_of
from berth.placement.placer import Placement, Placer, occupy
from berth.placement.rule import Reason, Rule
from berth.policy.plans.plan import make_plan
from berth.policy.plans.workloads import Workload
from berth.policy.scale_up.plan import plan_nodes
from berth.policy.scale_up.templates import Template
from berth.policy.why.diagnosis import diagnose
from berth_cli.sandbox.objects import request
from tests.contract.samples import SELECTED_LABEL, cluster_for, pods_for
from tests.support.world import World, stored

REQUEST = Request.cut(stored(request("r", {"template": 1})))
MORE_THAN_FIT = 21


class _WatchedLabels(dict):
    def __init__(self, labels, read):
        super().__init__(labels)
        self.read = read

    def get(self, key, default=None):
        self.read.add(key)
        return super().get(key, default)

    def __getitem__(self, key):
        self.read.add(key)
        return super().__getitem__(key)

    def __contains__(self, key):
        self.read.add(key)
        return super().__contains__(key)


class Trial:
    """A cluster with only this rule's plugin and the resource filter. A `check_` raises if it fails."""

    def __init__(self, rule):
        self.rule = rule
        self.world = World(*cluster_for(rule))
        self.snapshot, self.settings = self.world.snapshot, self.world.settings
        self.placer = Placer(self.snapshot)
        default = profile.load_profiles(self.settings).default
        others = (each for each in default.rules if each.sums or each.plugin == rule.plugin)
        rules = (rule, *(each for each in others if type(each) is not type(rule)))
        with patch.object(
            profile, "load_profiles", lambda _: profile.Profiles({}, default._replace(rules=rules))
        ):
            profile.profile_of(self.snapshot, cut_shape(pods_for(rule)["plain"]))
        # Cut with no UID, as a template is, so that its pods need no claims of their own.
        shapes = {
            name: profile.adjusted(self.snapshot, cut_shape(raw)) for name, raw in pods_for(rule).items()
        }
        self.pods = [Pod(shape, name, name) for name, shape in shapes.items()]
        self.alone = {pod.name: self.refused(pod) for pod in self.pods}
        self.reserves = type(rule).reserve is not Rule.reserve

    def refused(self, pod):
        """The names of the nodes that the rule refuses, asked directly."""
        nodes = self.snapshot.nodes
        if self.rule.pre_filter(self.snapshot, pod):
            return self.names(nodes.present)
        found = self.rule.rejections(self.snapshot, pod, nodes.present)
        return set().union(*(self.names(each.nodes & nodes.present) for each in found))

    def names(self, mask):
        return {self.snapshot.nodes.names[row] for row in mask.nonzero()[0]}

    @contextmanager
    def beside(self, other, state=HoldState.BINDING):
        """With that pod on node `a`."""
        with self.snapshot.what_if():
            takes = {}
            if "a" not in self.alone[other.name] and self.rule.couples(self.snapshot, other):
                takes = self.rule.reserve(self.snapshot, other, self.snapshot.nodes.row_of["a"], {})
            self.snapshot.put_hold(hold_for(other._replace(uid="other"), "a", state)._replace(takes=takes))
            yield

    @cached_property
    def effects(self):
        """Each (pod, other, closed, opened), where the other pod's coming closes or opens nodes for it."""
        found = []
        for other in self.pods:
            with self.beside(other):
                for pod in self.pods:
                    if (now := self.refused(pod)) != (before := self.alone[pod.name]):
                        found.append((pod, other, now - before, before - now))
        return found

    @cached_property
    def examples(self):
        """A few pods that the rule limits, those first that it limits by their own kind."""
        by_own_kind = [pod for pod, other, _, _ in self.effects if pod is other]
        by_others = [pod for pod, _, _, _ in self.effects]
        by_node = sorted(
            (pod for pod in self.pods if self.alone[pod.name]), key=lambda pod: len(self.alone[pod.name])
        )
        found = {pod.name: pod for pod in (*by_own_kind[:1], *by_node[:1], *by_others[:1])}
        assert found, "the rule refused no pod: give it a case in tests/contract/samples.py"
        return list(found.values())

    def check_labels(self):
        read = set()
        for pod in self.pods:
            labels = _WatchedLabels(pod.shape.labels, read)
            self.refused(pod._replace(shape=pod.shape.model_copy(update={"labels": labels})))
        assert read <= {*self.rule.labels, SELECTED_LABEL}, "`labels` lacks one that the rule reads"

    def check_wake_ups(self):
        for pod, other, closed, opened in self.effects:
            assert not closed or RELEASED in self.rule.cures, (
                f"`cures` lacks RELEASED: {pod.name}, {other.name}"
            )
            assert not opened or PLACED in self.rule.cures, f"`cures` lacks PLACED: {pod.name}, {other.name}"
        for kind in (each for each in KINDS.values() if each is not NODES):
            for key in list(self.snapshot.objects(kind)):
                with self.snapshot.what_if():
                    self.snapshot.put_object(kind, key, None)
                    changed = [pod.name for pod in self.pods if self.refused(pod) != self.alone[pod.name]]
                assert not changed or kind.name in self.rule.cures, f"`cures` lacks {kind.name}: {changed}"

    def check_batches(self):
        for pod, other, closed, _ in self.effects if not self.rule.sums else ():
            coupled = other.shape.repels or self.rule.couples(self.snapshot, pod)
            assert coupled or not closed, f"`couples` is false, yet {other.name} shuts out {pod.name}"
            assert self.rule.affected_by(self.snapshot, pod, other.shape), f"`affected_by` omits {other.name}"
        for pod in self.examples:
            placements = self._batch(pod)
            with self._replaying(placements):
                assert not filter_nodes(self.snapshot, pod).feasible.any(), "a batch left out a pod that fits"

    def check_preemption(self):
        if self.reserves and not self.rule.stock:
            return  # a volume stays with its claim when its pod is evicted
        for pod, other, _, _ in (each for each in self.effects if "a" in each[2]):
            urgent = pod._replace(shape=pod.shape.changed(priority=1))
            with self.beside(other, HoldState.BOUND):
                for name in self.snapshot.objects(NODES).keys() - {"a"}:
                    self._fill(name)
                [(message, node, victims)] = self.world.preempt(urgent)
            assert (node, victims) == ("a", {other.name}), (
                f"`unresolvable` keeps {pod.name} from preempting: {message}"
            )

    def check_bookings(self):
        for pod in self.examples:
            if not (size := len(self._batch(pod))):
                continue
            sets = (PodSet(pod.shape, size),)
            found = fit(self.placer, REQUEST, sets, empty_slots(sets, 1))
            assert isinstance(found, Fit), "a request was refused room that its pods would get"
            with self._replaying(found.placements):
                self.snapshot.put_object(REQUESTS, REQUEST.uid, REQUEST)
                assert not damaged(self.snapshot, REQUEST, Booking(1, sets, found.slots)), (
                    "`lost_slots` is too ready"
                )
                consumer = pod._replace(shape=pod.shape.changed(ticket=REQUEST.tickets[0]))
                taken = [each.hold.slot for each in self._batch(consumer, size)]
                assert sorted(taken) == sorted(each.hold.id for each in found.placements), (
                    "a slot went unused"
                )
        if self.reserves or PLACED in self.rule.cures:
            return
        for pod, other, _, _ in (each for each in self.effects if "a" in each[2]):
            sets = (PodSet(pod.shape, 1),)
            found = fit(self.placer, REQUEST, sets, empty_slots(sets, 1), self.snapshot.nodes.named(["a"]))
            with self.beside(other):
                occupy(self.snapshot, found.placements)
                assert damaged(self.snapshot, REQUEST, Booking(1, sets, found.slots)), (
                    "a useless slot was kept"
                )

    def check_kept_room(self):
        for pod, _, _, opened in self.effects:
            assert opened <= self.names(eligible(self.snapshot, pod)), "`ineligible` has a node that can open"
        for pod in self.pods:
            feasible = filter_nodes(self.snapshot, pod).feasible
            assert eligible(self.snapshot, pod)[feasible].all(), (
                f"`ineligible` has a node that takes {pod.name}"
            )
        if self.reserves or PLACED in self.rule.cures:
            return  # what is refused on an empty cluster may yet be freed, or opened by another pod
        for pod, size in product(self.examples, (1, 4, 16)):
            kept = {hold.node for hold in room_to_keep(self.snapshot, REQUEST, [PodSet(pod.shape, size)])}
            assert not kept & self.alone[pod.name], f"`ineligible` lacks a node that never takes {pod.name}"
            assert kept or size > 1 or not filter_nodes(self.snapshot, pod).feasible.any()

    def check_scale_up(self):
        for pod, model in product(self.examples, list(self.snapshot.objects(NODES).values())):
            template, sets = Template("group", model), (PodSet(pod.shape, 1),)
            with self.snapshot.what_if():
                for name in list(self.snapshot.objects(NODES)):
                    self._fill(name)
                miss = fit(self.placer, REQUEST, sets, empty_slots(sets, 1))
                plan = plan_nodes(self.placer, REQUEST, empty_slots(sets, 1), miss, [template], {"group": 1})
                template.add(self.snapshot, 0)
                assert bool(plan) == filter_nodes(self.snapshot, pod).feasible.any(), (
                    f"ordering a {model.name}"
                )

    def check_why_and_plan(self):
        pod = self.examples[0]
        placements = self._batch(pod)
        workload = Workload("Deployment", REQUEST, (PodSet(pod.shape, len(placements) + 1),))
        assert make_plan(self.snapshot, [workload]).fitting == len(placements)
        with self._replaying(placements):
            causes = refusal_of(self.snapshot, filter_nodes(self.snapshot, pod)).causes
        assert all(isinstance(cause.reason, Reason) and cause.reason.code for cause in causes)
        blockers = diagnose(self.snapshot, workload).blockers
        said = {str(each.reason).removeprefix("node(s) ") for each in causes}
        # A blocker may go on to name the objects concerned.
        assert {max(filter(each.reason.startswith, said), key=len, default="") for each in blockers} == said

    def _batch(self, pod, size=MORE_THAN_FIT):
        with self.snapshot.what_if():
            decisions = self.placer.place(pod._replace(uid=f"p{number}") for number in range(size))
        return [decision for _, decision in decisions if isinstance(decision, Placement)]

    @contextmanager
    def _replaying(self, placements):
        """Puts them in one by one, each only if the rule then passes its node."""
        with self.snapshot.what_if():
            for each in placements:
                assert each.hold.node not in self.refused(each.hold.pod), "a pod was placed against the rule"
                occupy(self.snapshot, [each])
            yield

    def _fill(self, name):
        filler = Pod(
            cut_shape({"metadata": {"namespace": "-"}, "spec": {"priority": 9, "containers": []}}), name, name
        )
        room = self.snapshot.objects(NODES)[name].allocatable
        self.snapshot.put_hold(hold_for(filler, name, HoldState.BOUND)._replace(amounts=room))


CHECKS = [name for name in vars(Trial) if name.startswith("check_")]
