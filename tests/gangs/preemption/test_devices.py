"""Preemption, gangs and kept room, on each sort of device."""

from typing import NamedTuple

import pytest

from berth.model.kinds import CLAIMS, PODS
from berth_cli.sandbox.objects import node, pod
from tests.devices.objects import (
    GPU,
    claim,
    claim_template,
    counters,
    device,
    device_class,
    from_template,
    has,
    partition,
    resource_slice,
    shared,
    user,
    wanting,
)
from tests.devices.reading import NO_DEVICES
from tests.gangs.objects import owned
from tests.gangs.test_placement import aged

HIGH = {"priority": 100}
PARTS = [
    partition(device("whole", size=2), "gpu", left=1, right=1),
    partition(device("left", size=1), "gpu", left=1),
    partition(device("right", size=1), "gpu", right=1),
]


class Sort(NamedTuple):
    """Each node has two halves, and a pod asks for one or both."""

    devices: object
    requests: dict
    sets: tuple = ()

    def cluster(self, names):
        slices = (resource_slice(name, self.devices, sets=self.sets) for name in names)
        templates = (claim_template(f"of-{size}", each) for size, each in self.requests.items())
        return [device_class(extendedResourceName=GPU), *map(node, names), *slices, *templates]

    def pod(self, name, halves=1, **options):
        """With its claim, which comes first."""
        if not self.requests:
            return [pod(name, resources={GPU: halves}, **options)]
        return [claim(name, self.requests[halves]), user(name, **options)]

    def gang(self, name, size, halves=1, **options):
        own = {"berth/gang": name, "berth/gang-size": str(size)}
        return [
            each
            for at in range(size)
            for each in self.pod(f"{name}-{at}", halves, annotations=own, **options)
        ]

    def template(self, halves):
        return from_template(f"of-{halves}") if self.requests else {"resources": {GPU: halves}}


SORTS = {
    "whole": Sort(2, {size: wanting(size) for size in (1, 2)}),
    "shared": Sort([shared("x")], {size: wanting(memory=str(500 * size)) for size in (1, 2)}),
    "partitioned": Sort(
        PARTS,
        {size: wanting(1, has("size", f"== {size}")) for size in (1, 2)},
        (counters("gpu", left=1, right=1),),
    ),
    "extended": Sort(2, {}),
}
every_sort = pytest.mark.parametrize("sort", SORTS.values(), ids=SORTS)


def filled(office, sort, names, **settings):
    """Each half has a pod, named after its node."""
    office = office(*sort.cluster(names), **settings)
    for name in names:
        place = {"nodeSelector": {"kubernetes.io/hostname": name}, "priority": ord(name) - ord("a")}
        office.run(*sort.pod(f"{name}-0", **place), *sort.pod(f"{name}-1", **place))
    assert len(office.bound()) == 2 * len(names)
    return office


def devices_of(office, name):
    results = office.api.objects[CLAIMS.name, name]["status"]["allocation"]["devices"]["results"]
    return [each["device"] for each in results]


@every_sort
def test_a_pod_evicts_no_more_than_it_needs_and_only_lower_priorities(office, sort):
    office = filled(office, sort, "ab").run(*sort.pod("equal"))
    assert (office.victims(), NO_DEVICES in office.told("equal")) == (set(), True)
    [victim] = office.run(*sort.pod("new", **HIGH)).victims()
    assert (victim[0], office.stop().bound("new"), office.bound("equal")) == ("a", {"new": "a"}, {})


@pytest.mark.parametrize(
    ("sort", "loses_redis"), [*((each, False) for each in SORTS.values()), (SORTS["whole"], True)]
)
def test_freed_devices_reach_the_preemptor_and_not_a_bystander(office, sort, loses_redis):
    office = filled(office, sort, "ab").run(*sort.pod("new", 2, **HIGH))
    assert office.victims() == {"a-0", "a-1"}
    office.run(*aged(60, *sort.pod("bystander"))).stop("a-0")
    if loses_redis:
        office.rebuild()
    # The last victim is gone, and its claim has yet to be cleared.
    office.run().delete("a-1")
    assert (office.victims(), office.bound().keys()) == (set(), {"b-0", "b-1"})
    assert office.clear_claims().bound().keys() == {"new", "b-0", "b-1"}


@every_sort
def test_a_gang_uses_free_and_preempted_devices_together(office, sort):
    office = filled(office, sort, "abc").stop("c-0")
    assert office.run(*sort.gang("large", 7, **HIGH), *sort.gang("equal", 2)).victims() == set()
    office.run(*sort.gang("new", 3, **HIGH)).run(*aged(60, *sort.pod("bystander")))
    assert office.victims() == {"a-0", "a-1"}
    office.stop("a-0").delete("a-1").wake_gangs()
    assert (office.victims(), office.bound().keys()) == (set(), {"b-0", "b-1", "c-1"})
    assert sorted(office.clear_claims().bound("new").values()) == ["a", "a", "c"]


@every_sort
def test_a_gang_on_devices_starts_whole_and_is_preempted_whole(office, sort):
    office = office(*sort.cluster("ab")).run(*sort.gang("x", 3)).run(*sort.gang("y", 2))
    assert (len(office.bound("x")), office.bound("y")) == (3, {})
    office.run(*sort.pod("filler", **HIGH)).run(*sort.pod("new", **HIGH))
    assert office.victims() == {"x-0", "x-1", "x-2"}
    assert office.stop().bound().keys() == {"filler", "new", "y-0", "y-1"}


@every_sort
@pytest.mark.parametrize("asker", ["request", "gang"])
def test_freed_devices_are_kept_for_one_that_starves(office, sort, asker):
    office = filled(office, sort, "abc", keep_room_after=30)
    if asker == "request":
        office.ask("big", 2, template=sort.template(2), age=40)
    office.run(*aged(40, *sort.gang("big", 2, 2)) if asker == "gang" else ())
    office.stop("b-1", "c-0").run(*sort.pod("small-0"), *sort.pod("small-1"))
    assert office.bound("small") == {}
    assert office.stop("a-0").bound("small") == {"small-0": "a"}, "more is kept than it needs"
    office.stop("b-0").stop("c-1")
    assert sorted([*office.slots().elements(), *office.bound("big").values()]) == ["b", "c"]


@pytest.mark.parametrize(
    ("name", "job", "loses_redis"),
    [
        ("whole", "request", "before the pod fails"),
        ("whole", "gang", "afterwards"),
        ("shared", "gang", "before the pod fails"),
        ("shared", "request", "never"),
        ("partitioned", "request", "afterwards"),
        ("partitioned", "gang", "never"),
        ("extended", "request", "afterwards"),
        ("extended", "gang", "before the pod fails"),
    ],
)
def test_a_replacement_gets_devices(office, name, job, loses_redis):
    sort = SORTS[name]

    def member(name):
        own = (
            {"annotations": {"berth/gang": "g", "berth/gang-size": "2"}}
            if job == "gang"
            else {"consumes": "job"}
        )
        made = owned(pod(name, 1, **sort.template(1), **own), "run", kind="Run", api_version="example.com/v1")
        if not sort.requests:
            return [made]
        made["metadata"]["uid"] = f"uid-of-{name}"
        made["status"] = {"resourceClaimStatuses": [{"name": "c0", "resourceClaimName": name}]}
        return [claim(name, sort.requests[1], owner=made), made]

    office = office(*sort.cluster("a"))
    if job == "request":
        office.ask("job", 2, template=sort.template(1))
    office.run().run(*member("first"), *member("second")).run(*aged(60, *sort.pod("bystander")))
    if loses_redis == "before the pod fails":
        office.rebuild()
    office.run().stop("first")
    if sort.requests:
        office.api.delete(CLAIMS, "first")
    if loses_redis == "afterwards":
        office.rebuild()
    assert office.run().bound().keys() == {"second"}
    assert office.run(*member("third")).bound().keys() == {"second", "third"}


def test_a_shared_claim_is_freed_only_with_all_its_pods(office):
    sort = SORTS["whole"]
    users = [user("one", "both"), user("two", "both"), claim("both"), *sort.pod("top", priority=1000)]
    office = office(*sort.cluster("a")).run(*users).run(*sort.pod("new", **HIGH))
    assert office.victims() == {"one", "two"}
    assert "new" in office.stop().bound()


def test_a_bystander_takes_the_free_device_that_the_preemptor_does_not_keep(office):
    cards = [device(name, fast=name != "slow") for name in ("fast-0", "fast-1", "slow")]
    office = office(node("a"), device_class(), resource_slice("a", cards)).run(claim("low"), user("low"))
    office.run(claim("new", wanting(2, has("fast", ""))), user("new", **HIGH)).run(
        claim("small"), user("small")
    )
    assert (office.victims(), devices_of(office, "small")) == ({"low"}, ["slow"])
    assert devices_of(office.stop(), "new") == ["fast-0", "fast-1"]


def test_a_pod_evicts_nobody_for_devices_that_the_node_lacks(office):
    office = filled(office, SORTS["whole"], "a").run(claim("new", wanting(3)), user("new", **HIGH))
    assert (office.victims(), office.api.objects[PODS.name, "new"]["status"]) == (set(), {})
