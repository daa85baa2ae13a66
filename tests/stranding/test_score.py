from collections import Counter

import pytest

from berth.errors import UserError
from berth.model.claims import device_takes
from berth.model.devices import CLASS_PREFIX
from berth.model.kinds import WAITERS
from berth.model.pod import Pod
from berth.model.waiter import Waiter, Wants
from berth.placement.placer import Placer
from berth.placement.profile import load_profiles
from berth.placement.stranding import usual
from berth.placement.stranding.report import gpu_names, stranded
from berth.placement.stranding.scarcity import Scarcities
from berth.settings import Settings, load_settings
from berth_cli.sandbox.objects import HOST, node, pod
from tests.devices import objects as dra
from tests.differential.dice import Dice
from tests.placement.test_scores import WEB, workload
from tests.profiles.configs import profile, written
from tests.stranding.objects import GPU, gpu_node, gpu_pod, running
from tests.support.world import World, stored

CLASS = dra.device_class(extendedResourceName=GPU)


def scarce(*manifests, **settings):
    return World(*manifests, scarce_resources=GPU, **settings)


def nodes_of(placements):
    return [each.hold.node for each in placements]


def devices_of(placement):
    return [grant.device for take in device_takes(placement.hold.takes) for grant in take.grants]


def sharing(name, *used, cpu=64):
    """A node with a shared device for each amount, and a pod on each that has so much of 1,000."""
    world = [
        node(name, cpu, "256Gi"),
        dra.resource_slice(name, [dra.shared(f"gpu-{n}") for n in range(len(used))]),
    ]
    for at, amount in enumerate(used):
        if amount:
            claim = dra.claim(f"{name}-{at}", dra.wanting(memory=str(amount)))
            claim["status"] = {"allocation": dra.allocation(name, f"gpu-{at}")}
            (result,) = claim["status"]["allocation"]["devices"]["results"]
            result |= {"shareID": f"{name}-{at}", "consumedCapacity": {"memory": str(amount)}}
            world += [claim, dra.user(f"{name}-{at}", node=name)]
    return world


@pytest.mark.parametrize("settings", [{}, {"bin_packing": "memory"}], ids=["alone", "with packing"])
def test_small_pods_fill_one_node_before_they_break_up_the_next_though_they_have_a_service(settings):
    world = scarce(*(gpu_node(name) for name in "abc"), workload("Service"), **settings)
    placed = world.place(*(gpu_pod(f"p{n}", labels=WEB) for n in range(10)))
    assert Counter(nodes_of(placed)) == {"a": 8, "b": 2}


def test_without_the_setting_they_spread_and_no_profile_has_the_score():
    placed = World(*(gpu_node(name) for name in "abc")).place(*(gpu_pod(f"p{n}") for n in range(6)))
    assert Counter(nodes_of(placed)) == {"a": 2, "b": 2, "c": 2}
    assert load_profiles(Settings()).default.scoring.overriding == ()


@pytest.mark.parametrize(("common", "chosen"), [(2, "three"), (3, "four")])
def test_what_is_left_suits_the_pods_that_run(common, chosen):
    world = scarce(gpu_node("three", 3), gpu_node("four", 4), *running(common))
    assert world.choice(gpu_pod("new")) == chosen


def test_what_is_left_suits_a_parked_group_until_it_goes():
    world = scarce(gpu_node("three", 3), gpu_node("four", 4))
    assert world.choice(gpu_pod("new")) == "three"
    world.snapshot.put_object(WAITERS, "pods/g", Waiter("1", 0, Wants(priority=0, cures=(), needs={GPU: 3})))
    assert world.choice(gpu_pod("new")) == "four"
    world.snapshot.put_object(WAITERS, "pods/g", None)
    assert world.choice(gpu_pod("new")) == "three"


def test_what_is_left_suits_the_rest_of_the_batch():
    world = scarce(gpu_node("three", 3), gpu_node("four", 4))
    batch = [Pod.cut(stored(each)) for each in (gpu_pod("new"), gpu_pod("x", 3), gpu_pod("y", 3))]
    Placer(world.snapshot).expect(batch)
    assert sorted(nodes_of(world.place(*batch))) == ["four", "four", "three"]


def test_sizes_are_learnt_though_no_two_pods_have_the_same():
    others = [gpu_pod(f"p{n}", 3, f"{1000 + n}m", node="busy") for n in range(200)]
    pairs = [gpu_pod(f"q{n}", 2, f"{100 + n // 2}m", node="busy") for n in range(96)]
    world = scarce(gpu_node("three", 3), gpu_node("four", 4), gpu_node("busy", 792), *others, *pairs)
    assert world.choice(gpu_pod("new")) == "four"


@pytest.mark.parametrize("size", [{"cpu": 40, "memory": "1Gi"}, {"cpu": 1, "memory": "200Gi"}], ids=str)
def test_a_pod_with_no_gpu_keeps_away_from_where_it_would_strand_one(size):
    spare = [gpu_node("spare", 1, 48, "216Gi")]
    cluster = [gpu_node("needed", 8), *spare, *running(cpu=8, memory="16Gi")]
    assert World(*cluster).choice(pod("new", **size)) == "needed"
    assert scarce(*cluster).choice(pod("new", **size)) == "spare"


def test_it_does_so_before_any_pod_has_asked_for_a_gpu():
    assert scarce(gpu_node("gpus"), node("plain", 48, "16Gi")).choice(pod("new", 40)) == "plain"


def test_the_only_nodes_that_some_pods_may_use_are_kept_for_them():
    nodes = [gpu_node("rare", 2, labels={"model": "new"}), gpu_node("common", 8)]
    assert scarce(*nodes, *running()).choice(gpu_pod("new")) == "rare"
    assert scarce(*nodes, *running(nodeSelector={"model": "new"})).choice(gpu_pod("new")) == "common"


def test_a_service_on_other_nodes_goes_exactly_where_it_would_without_the_setting():
    fenced = gpu_node("gpus", taints=[{"key": GPU, "effect": "NoSchedule"}])
    others = [node(f"n{n}", 4 + n, zone="ab"[n % 2]) for n in range(5)]
    cluster = [fenced, *others, workload("Service"), *running()]
    replicas = [pod(f"web-{n}", "500m", "1Gi", labels=WEB) for n in range(12)]
    placed = nodes_of(scarce(*cluster).place(*replicas))
    assert placed == nodes_of(World(*cluster).place(*replicas))
    assert len(set(placed)) == 5


def test_a_pods_own_preferences_count_and_it_chooses_among_the_preferred():
    cluster = [gpu_node("best", 1), gpu_node("second", 2, zone="z"), gpu_node("worst", 8, 128, zone="z")]
    term = {"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["z"]}]}
    wish = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]}
    assert scarce(*cluster).choice(gpu_pod("new")) == "best"
    assert scarce(*cluster).choice(gpu_pod("new", affinity={"nodeAffinity": wish})) == "second"
    spread = {"maxSkew": 1, "topologyKey": HOST, "whenUnsatisfiable": "ScheduleAnyway"}
    apart = {"labels": WEB, "topologySpreadConstraints": [spread | {"labelSelector": {"matchLabels": WEB}}]}
    world = scarce(*(gpu_node(name) for name in "abc"))
    assert sorted(nodes_of(world.place(*(gpu_pod(f"p{n}", **apart) for n in range(3))))) == ["a", "b", "c"]


def test_a_batch_goes_where_its_pods_would_one_by_one_and_kept_figures_equal_fresh_ones():
    dice = Dice(1)
    cluster = [gpu_node(f"n{n:02}", dice.choice((1, 2, 4, 8)), dice.choice((16, 64))) for n in range(40)]
    together, singly = scarce(*cluster, *running(2)), scarce(*cluster, *running(2))
    for turn in range(12):
        size = dice.choice((1, 2, 4)), dice.choice((1, 4, 12))
        pods = [gpu_pod(f"p{turn}-{n}", *size) for n in range(3)]
        assert nodes_of(together.place(*pods)) == [singly.place(each)[0].hold.node for each in pods]
        for world in (together, singly):
            world.remove(pods[0])
        asker, present = Pod.cut(stored(pods[0])), together.snapshot.nodes.present
        scarcity = together.snapshot.view(Scarcities).of(GPU)
        kept = scarcity.growth(asker, present).copy()
        scarcity._figures.clear()
        assert kept == pytest.approx(scarcity.growth(asker, present))
        singly.snapshot.view(Scarcities).of(GPU).growth(
            asker, present
        )  # so that both learn at the same times


@pytest.mark.parametrize(
    ("name", "device_class"),
    [
        (GPU, CLASS),
        (GPU, dra.device_class("gpu.nvidia.com")),
        ("gpu", dra.device_class()),
        ("deviceclass.resource.kubernetes.io/gpu", dra.device_class()),
    ],
)
def test_whole_dra_devices_are_kept_together(name, device_class):
    nodes = [each for name in "abc" for each in (node(name, 64), dra.resource_slice(name, 4))]
    one = dra.claim_template("one", dra.wanting(of=device_class["metadata"]["name"]))
    world = World(device_class, one, *nodes, scarce_resources=name)
    pods = [pod(f"p{n}", **dra.from_template("one")) for n in range(5)]
    placed = world.place(
        *(Pod.cut(each | {"metadata": each["metadata"] | {"uid": str(n)}}) for n, each in enumerate(pods))
    )
    assert Counter(nodes_of(placed)) == {"a": 4, "b": 1}


def test_a_plain_request_that_devices_serve_is_judged_beside_a_device_plugins_nodes():
    world = scarce(CLASS, gpu_node("plugin", 3), *sharing("four", 0, 0, 0, 0), *sharing("two", 0, 0))
    placed = world.place(*(gpu_pod(f"p{n}") for n in range(6)))
    assert nodes_of(placed) == ["two"] * 2 + ["plugin"] * 3 + ["four"]


@pytest.mark.parametrize("asked", [GPU, f"{CLASS_PREFIX}gpu"])
@pytest.mark.parametrize("name", [GPU, "gpu", f"{CLASS_PREFIX}gpu"])
def test_each_name_of_a_class_covers_the_pods_that_ask_by_another(name, asked):
    world = World(
        CLASS, *sharing("a", 0, 0), *sharing("b", 0, 0), gpu_node("plugin", 3), scarce_resources=name
    )
    placed = world.place(*(pod(f"p{n}", 1, resources={asked: 1}) for n in range(2)))
    assert nodes_of(placed) == ["a", "a"]
    assert stranded(world.snapshot) == {name: {"a": (0, 0), "b": (2, 0), "plugin": (3, 0)}}


def test_a_class_that_serves_a_device_plugins_resource_is_not_suggested_beside_it():
    assert gpu_names(World(CLASS, gpu_node("plugin"), *sharing("a", 0)).snapshot) == [GPU]


def test_the_device_is_chosen_for_a_pod_that_also_claims_another_class():
    cards = dra.resource_slice("cards", 1, driver="nic.example.com", nodeName="a")
    nic = dra.device_class("nic", 'device.driver == "nic.example.com"')
    world = scarce(CLASS, nic, cards, *sharing("a", 0, 500, 200), *sharing("full", *[500] * 8, cpu=0))
    world.put(dra.claim("new", dra.wanting(memory="300"), dra.wanting(of="nic")))
    assert devices_of(*world.place(dra.user("new"))) == ["gpu-2", "gpu-0"]


def test_the_choice_of_devices_does_not_cost_the_first_alternative():
    cards = [dra.device(f"gpu-{n}", numa=numa) for n, numa in enumerate((0, 1, 1))]
    same = [{"matchAttribute": f"{dra.DRIVER}/numa"}]
    asked = dra.claim("new", [dra.wanting(2), dra.wanting(1)], constraints=same)
    world = scarce(CLASS, node("a"), dra.resource_slice("a", cards), asked)
    assert devices_of(*world.place(dra.user("new"))) == ["gpu-1", "gpu-2"]


def test_a_device_that_needs_preparing_still_comes_last():
    cards = [dra.device("slow") | {"bindingConditions": ["Ready"]}, dra.device("ready")]
    world = scarce(CLASS, node("a"), dra.resource_slice("a", cards), dra.claim("new"))
    assert devices_of(*world.place(dra.user("new"))) == ["ready"]


@pytest.mark.parametrize(("common", "device"), [(500, "gpu-2"), (800, "gpu-1")])
def test_a_share_goes_to_the_device_whose_rest_stays_usable(common, device):
    """Of 1,000, 500 and 800 free, 300 more should leave what the usual pod asks for."""
    world = scarce(CLASS, *sharing("a", 0, 500, 200), *sharing("full", *[common] * 8, cpu=0))
    world.put(dra.claim("new", dra.wanting(memory="300")))
    assert devices_of(*world.place(dra.user("new"))) == [device]


def test_the_claim_of_a_waiting_pod_teaches_its_size():
    world = scarce(
        CLASS, *(each for name, gpus in (("three", 3), ("four", 4)) for each in sharing(name, *[0] * gpus))
    )
    world.put(dra.claim("new"))
    assert world.choice(dra.user("new")) == "three"
    world.put(dra.claim("waits", dra.wanting(3)))
    assert world.choice(dra.user("new")) == "four"


def test_devices_that_only_some_claims_select_are_kept_for_them_unless_that_takes_too_long(monkeypatch):
    def world():
        slices = [
            dra.resource_slice(name, [dra.device(f"g{n}", model=name) for n in range(size)])
            for name, size in (("rare", 2), ("common", 8))
        ]
        choosy = dra.claim("choosy", dra.wanting(1, dra.has("model", '== "rare"')))
        return scarce(CLASS, node("rare"), node("common"), *slices, choosy, dra.claim("new"))

    assert world().choice(dra.user("new")) == "common"
    monkeypatch.setattr(usual, "_SECONDS_FOR_SELECTORS", -1)
    assert world().choice(dra.user("new")) == "rare"


def test_stranded_is_what_the_usual_pods_lack_the_cpu_memory_or_neighbours_for():
    world = scarce(
        *(
            gpu_node("fine", 4),
            gpu_node("odd", 3),
            gpu_node("no-cpu", 8, 5),
            gpu_node("no-memory", 2, 64, "4Gi"),
        ),
        *(gpu_node("small", 1), node("plain"), *running(2)),
    )
    found = {
        "fine": (4, 0),
        "odd": (3, 1),
        "no-cpu": (8, 6),
        "no-memory": (2, 2),
        "small": (1, 0),
        "busy": (0, 0),
    }
    assert stranded(world.snapshot) == {GPU: found}
    assert stranded(scarce(CLASS, *sharing("a", 700, 700, 0)).snapshot) == {GPU: {"a": (1.6, 0.6)}}
    assert stranded(World(gpu_node("a")).snapshot) == {}


def test_a_resource_that_no_node_has_changes_nothing():
    assert scarce(node("a", 4), node("b", 8)).choice(pod("new", 1, "2Gi")) == "b"


def test_a_profile_turns_it_on_or_off(tmp_path):
    off = profile("off", plugins={"score": {"disabled": [{"name": "LeastStranding"}]}})
    config = written(tmp_path, profile("on", LeastStranding={"resources": [GPU]}), off, profile("plain"))
    for settings, expected in (({}, "small big big"), ({"scarce_resources": GPU}, "small big small")):
        world = World(gpu_node("small", 1, 8), gpu_node("big"), scheduler_config=config, **settings)
        assert [
            world.choice(gpu_pod("p", scheduler=name)) for name in ("on", "off", "plain")
        ] == expected.split()


def test_a_profile_that_enables_it_with_no_resource_is_refused(tmp_path):
    config = written(tmp_path, profile("idle", plugins={"score": {"enabled": [{"name": "LeastStranding"}]}}))
    with pytest.raises(UserError, match=r'"idle" enables LeastStranding.*set BERTH_SCARCE_RESOURCES'):
        load_profiles(Settings(scheduler_config=config))


@pytest.mark.parametrize(
    "given",
    [
        *("nvidia.com/gpu=10", "cpu", "hugepages-1gi", "nvidia.com/gpu amd.com/gpu", "NVIDIA.com/gpu"),
        *("a/b/c", "nvidia.com/gpu.", "gpu.nvidia.com.", "nvidia..com/gpu", "nvidia.com/", '"gpu"'),
        pytest.param("g" * 254, id="too long"),
    ],
)
def test_a_bad_setting_is_named(given):
    with pytest.raises(UserError, match=r"BERTH_SCARCE_RESOURCES=.*such as nvidia.com/gpu"):
        load_settings(scarce_resources=given)


def test_spaces_and_repeats_in_the_setting_do_no_harm():
    assert load_settings(scarce_resources=f" {GPU}, amd.com/gpu,{GPU},").scarce_resources == (
        GPU,
        "amd.com/gpu",
    )
