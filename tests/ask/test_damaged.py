"""Whatever is in a field, `berth plan` answers or names a mistake."""

import json
from copy import deepcopy
from random import Random

import pytest
import yaml

from berth_cli.sandbox.objects import node
from tests.ask.objects import workload
from tests.support.processes import ROOT

ROUNDS = 80
ODD = [None, "", "x", "\ud83d", "a/b", 0, -1, 1.5, 10**25, True, [], [None], ["x"], [{}], {}, {"x": 1}]
CLAIM = {"metadata": {"name": "d"}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}}
OTHERS = [
    workload("StatefulSet", "s", 1, own={"volumeClaimTemplates": [CLAIM]}),
    {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "c"},
        "provisioner": "p",
    },
    {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **CLAIM},
    {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s"}, "spec": {"selector": {"app": "s"}}},
]


def places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def test_no_damage_to_a_field_ends_in_a_traceback(ask, tmp_path):
    def load(name):
        return list(yaml.safe_load_all((ROOT / "examples" / "plan" / name).read_text()))

    whole = {"work": load("shop.yaml") + load("training.yaml") + OTHERS, "cluster": load("cluster.yaml")}
    dice, codes = Random(1), set()
    for _ in range(ROUNDS):
        files = deepcopy(whole)
        owner, key = dice.choice([*places(files["work"]), *places(files["cluster"])])
        owner[key] = deepcopy(dice.choice(ODD))
        for name, content in files.items():
            (tmp_path / name).write_text(json.dumps(content))
        answer = ask("plan", "-f", tmp_path / "work", "--cluster", tmp_path / "cluster")
        codes.add(answer.code)
        assert answer.code < 2 or answer.err.splitlines()[-1].startswith(f"berth: {tmp_path}")
    assert codes >= {1, 2}


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("x", 'spec: expected a mapping, and found "x"'),
        ({"selector": ["x"]}, "spec.selector: expected a mapping, and found a list"),
        ({"selector": {"tier": 1}}, "spec.selector.tier: expected text, and found 1; put it in quotes"),
    ],
)
def test_damage_to_an_object_beside_the_workloads_is_named_by_its_field(plan, spec, said):
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s"}, "spec": spec}
    answer = plan([node("n")], [workload("Deployment", "d", 1), service])
    assert (answer.code, answer.err.rstrip().endswith(f"Service s: {said}")) == (2, True)


@pytest.mark.parametrize(
    ("version", "kind", "spec", "said"),
    [
        ("resource.k8s.io/v1", "ResourceClaim", {"devices": "x"}, "spec.devices: expected a mapping"),
        ("v1", "PersistentVolume", {"capacity": {"storage": 10**6}, "csi": {"driver": "d"}}, "volumeHandle"),
    ],
)
def test_the_field_that_is_blamed_is_the_damaged_one(plan, version, kind, spec, said):
    damaged = {"apiVersion": version, "kind": kind, "metadata": {"name": "x"}, "spec": spec}
    answer = plan([node("n"), damaged], [workload("Deployment", "d", 1)])
    assert answer.code == 2
    assert said in answer.err
