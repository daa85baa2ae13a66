import pytest

from benchmarks import checks
from benchmarks.scenarios import SCENARIOS
from benchmarks.workloads import WORKLOADS, anti_affinity, mixed, node, plain, spread

NODES = [node(number) for number in range(12)]


def placed(pod, where):
    return pod | {"spec": pod["spec"] | {"nodeName": where}}


@pytest.mark.parametrize("workload", WORKLOADS)
def test_the_ceiling_places_every_workload_rightly(workload):
    pods = [WORKLOADS[workload](number) for number in range(12)]
    assert list(checks.faults(NODES, list(map(placed, pods, checks.round_robin(NODES, pods))))) == []


@pytest.mark.parametrize(
    ("pods", "fault"),
    [
        ([plain(0)], "pod-0 is on no node"),
        ([placed(plain(n, "17"), "node-0") for n in range(2)], "node-0 is over its cpu"),
        ([placed(plain(n), "node-0") for n in range(111)], "node-0 is over its pods"),
        ([placed(mixed(2), "node-0")], "pod-2 does not select node-0"),
        ([placed(anti_affinity(n), "node-0") for n in range(2)], "node-0 has pods that repel each other"),
        ([placed(spread(n), f"node-{3 * n}") for n in range(2)], "the spread over"),
    ],
)
def test_a_wrong_placement_is_found(pods, fault):
    (found,) = checks.faults(NODES, pods)
    assert found.startswith(fault)


def test_the_mixed_workload_has_200_shapes():
    assert len({repr(mixed(number)["spec"]) for number in range(1000)}) == 200


@pytest.mark.parametrize(
    ("name", "nodes", "fault"),
    [
        ("services", [0] * 50, "app-0 is spread as"),
        ("affinity", [0, 1], "app-0 is in"),
        ("volumes", [0, 0], "pod-1 is far from its volume"),
    ],
)
def test_a_scenario_finds_a_breach_of_its_own_rule(name, nodes, fault):
    node_of = {f"pod-{number}": NODES[at] for number, at in enumerate(nodes)}
    (found,) = SCENARIOS[name](len(NODES), len(nodes)).faults(None, node_of)
    assert found.startswith(fault)
