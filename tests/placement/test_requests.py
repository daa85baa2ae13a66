import pytest

from berth.model.effective import effective_requests
from tests.support.constraints import container

MIB = 2**20


def resizing(given, allocated=None, pending=None, field="containerStatuses"):
    status = {"name": "main", "resources": {"requests": {"cpu": given}}}
    conditions = [{"type": "PodResizePending", "reason": pending}] if pending else []
    return {field: [status | {"allocatedResources": {"cpu": allocated or given}}], "conditions": conditions}


BOUND = {"nodeName": "a", "containers": [container(cpu="2")]}
CPU = {
    "containers add up": ({"containers": [container(cpu="1"), container(cpu="500m")]}, {}, 1500),
    "an init container runs beside the sidecars before it": (
        {
            "initContainers": [
                container(cpu="1", sidecar=True),
                container(cpu="4"),
                container(cpu="2", sidecar=True),
            ],
            "containers": [container(cpu="1")],
            "overhead": {"cpu": "250m"},
        },
        {},
        5250,
    ),
    "the pod's own request replaces its containers'": (
        BOUND | {"resources": {"requests": {"cpu": "3"}}},
        {},
        3000,
    ),
    "growth counts at once": (BOUND, resizing("1"), 2000),
    "so does deferred growth": (BOUND, resizing("1", pending="Deferred"), 2000),
    "infeasible growth never does": (BOUND, resizing("1", pending="Infeasible"), 1000),
    "a shrink counts once the kubelet has made it": (BOUND, resizing("3"), 3000),
    "what is allocated counts before it is given": (BOUND, resizing("1", "4"), 4000),
    "a sidecar is resized too": (
        {"nodeName": "a", "initContainers": [container(cpu="1", sidecar=True)]},
        resizing("3", field="initContainerStatuses"),
        3000,
    ),
    "an init container is not": (
        {"nodeName": "a", "initContainers": [container(cpu="1")]},
        resizing("3", field="initContainerStatuses"),
        1000,
    ),
    "an unbound pod is measured by its spec": (BOUND | {"nodeName": ""}, resizing("3"), 2000),
}
PADDING = {
    "each container that asks for nothing": (
        [container(), container(cpu="1")],
        {},
        {"cpu": 100, "memory": 400 * MIB},
    ),
    "an explicit zero stays zero": ([container(cpu="0", memory="0")], {}, {}),
    "with a request of its own, only what the whole pod lacks": (
        [container(), container(memory="1Mi")],
        {"cpu": "1"},
        {},
    ),
}


@pytest.mark.parametrize(("spec", "status", "millicores"), CPU.values(), ids=CPU)
def test_what_a_pod_is_charged(spec, status, millicores):
    assert effective_requests(spec, status)[0] == {"cpu": millicores, "pods": 1}


@pytest.mark.parametrize(("containers", "own", "padding"), PADDING.values(), ids=PADDING)
def test_what_scores_add_for_missing_requests(containers, own, padding):
    assert effective_requests({"containers": containers, "resources": {"requests": own}}, {})[1] == padding
