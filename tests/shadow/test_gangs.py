"""The tests play the present scheduler, which may know gangs or not."""

from berth_cli.sandbox.objects import node
from state.shadow import latest_differences
from tests.shadow.test_shadow import bind, findings, refuse, theirs
from tests.support.waiting import eventually


def members(name, size, cpu, count=None):
    gang = {"berth/gang": name, "berth/gang-size": str(size)}
    return [theirs(f"{name}-{number}", cpu, annotations=gang) for number in range(count or size)]


def test_a_gang_is_judged_as_one(cluster, berth):
    cluster.create(node("a", cpu=10))
    berth.start(shadow=True, shadow_grace=0.2)
    store = berth.host.store()
    with berth.holding("shadow"):
        started, left = members("split", 2, 6)
        for each in (started, *members("whole", 2, "100m"), *members("early", 3, "100m", count=1)):
            bind(cluster, each, "a")
        # Any one of these would fit.
        for each in (*members("large", 3, 2), *members("few", 3, 1, count=2), *members("overlooked", 2, 1)):
            refuse(cluster, each)
        refuse(cluster, left)
        bodies = store.key("queue:shadow:bodies")
        eventually(lambda: sum("no room" in each for each in store.redis.hvals(bodies)) == 8)
    eventually(
        lambda: findings(berth) == {"pod_agreed": 5, "gang_in_part": 1, "would_place": 1, "would_refuse": 1}
    )
    assert sorted(each.removeprefix("default-scheduler ") for each in latest_differences(store)) == [
        'bound pod default/early-0 to a; Berth would refuse: gang "early": 1 of 3 pods exist',
        "left gang default/overlooked pending; Berth finds room for the 2 it lacks. It was told: no room",
        "left gang default/split 1 short of its 2 pods, with 1 bound; Berth would start all or none",
    ]

    for each in cluster.list("Pod"):
        cluster.delete("Pod", each["metadata"]["name"])
    eventually(
        lambda: (
            not store.redis.keys(store.key("shadow:gang:*"))
            and not store.redis.exists(store.key("shadow:members"))
        )
    )
