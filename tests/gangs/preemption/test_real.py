"""One gang preempts another for devices, on a real API server and over a loss of Redis."""

from berth_cli.sandbox.objects import node
from tests.devices.objects import claim, device_class, resource_slice, user
from tests.devices.reading import NO_DEVICES, allocations
from tests.preemption.conftest import ranks  # noqa: F401
from tests.preemption.steps import nominated, refusal, terminating
from tests.requests.helpers import QUICK_REBUILD
from tests.support.waiting import eventually


def members(name, size, rank):
    own = {"berth/gang": name, "berth/gang-size": str(size)}
    names = [f"{name}-{at}" for at in range(size)]
    return [*map(claim, names), *(user(each, annotations=own, priorityClassName=rank) for each in names)]


def test_a_gang_preempts_a_whole_gang_for_its_devices(cluster, berth, ranks):  # noqa: F811
    cluster.create_all([device_class(), *map(node, "ab"), *(resource_slice(name, 2) for name in "ab")])
    cluster.create_all(members("old", 3, "low"))
    berth.start(**QUICK_REBUILD)
    eventually(lambda: len(cluster.placements()) == 3)
    cluster.create_all(members("new", 4, "high"))
    eventually(
        lambda: len(terminating(cluster)) == 3 and all(nominated(cluster, f"new-{at}") for at in range(4))
    )

    berth.lose_redis()
    cluster.create_all([claim("bystander"), user("bystander")])
    eventually(lambda: NO_DEVICES in refusal(cluster, "bystander"))
    for name in terminating(cluster):
        cluster.delete("Pod", name)
        cluster.patch_status("ResourceClaim", name, {"allocation": None, "reservedFor": None})
    eventually(lambda: cluster.placements().keys() == {f"new-{at}" for at in range(4)})
    assert len({each for [each] in allocations(cluster).values()}) == 4
