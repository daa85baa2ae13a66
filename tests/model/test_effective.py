import pytest

from berth.model.effective import effective_requests


def container(sidecar=False, **requests):
    return {"name": "c", "resources": {"requests": requests}} | (
        {"restartPolicy": "Always"} if sidecar else {}
    )


CASES = {
    "containers add": ({"containers": [container(cpu="1"), container(cpu="250m")]}, {"cpu": 1250}),
    "the largest init container may dominate, per resource": (
        {
            "containers": [container(cpu="1", memory="9")],
            "initContainers": [container(cpu="2"), container(cpu="3")],
        },
        {"cpu": 3000, "memory": 9},
    ),
    "an init container runs beside the sidecars before it only": (
        {
            "containers": [container(cpu="1")],
            "initContainers": [container(True, cpu="2"), container(cpu="5"), container(True, cpu="3")],
            "overhead": {"cpu": "100m"},
        },
        {"cpu": 7100},
    ),
    "sidecars keep running": (
        {"containers": [container(cpu="1")], "initContainers": [container(True, cpu="2")]},
        {"cpu": 3000},
    ),
    "pod-level requests replace the containers' for cpu, not for other resources": (
        {"containers": [container(cpu="1", **{"a.io/gpu": "2"})], "resources": {"requests": {"cpu": "4"}}},
        {"cpu": 4000, "a.io/gpu": 2},
    ),
    "rounding is done once for the pod": (
        {"containers": [container(memory="500m"), container(memory="500m")]},
        {"memory": 1},
    ),
    "a request of zero is none": ({"containers": [container(cpu="0")]}, {}),
}


@pytest.mark.parametrize(("spec", "expected"), CASES.values(), ids=CASES)
def test_effective_request(spec, expected):
    assert effective_requests(spec, {})[0] == expected | {"pods": 1}
