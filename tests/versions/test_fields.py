"""The fields that Berth lets pass, against those that Kubernetes publishes."""

import json
import re
from functools import reduce

import pytest

from berth.kube.schema import fields_of
from berth.model.pod import Pod
from berth.model.unknown import POD_SPEC, unknown_features
from berth_cli.sandbox.objects import node, pod
from tests.support.world import World, stored

OFF_BY_DEFAULT = {"spec.schedulingGroup"}
RETIRED = {"spec.resourceClaims.source"}


def differences(known, model, types_of, path="spec"):
    """The published fields that Berth lacks, and its own that are not published."""
    published = types_of(model)
    lacking = {f"{path}.{name}" for name in published.keys() - known.keys()}
    invented = {f"{path}.{name}" for name in known.keys() - published.keys()}
    for name in published.keys() & known.keys():
        if isinstance(known[name], dict):
            below = differences(known[name], published[name], types_of, f"{path}.{name}")
            lacking, invented = lacking | below[0], invented | below[1]
    return lacking, invented


def test_the_known_fields_are_those_of_the_newest_published_types():
    """The client's models are generated from the OpenAPI of the release that has its number."""

    def types_of(model):
        return {name: re.sub(r"List\[|\]", "", sort) for name, sort in fields_of(model).items()}

    assert differences(POD_SPEC, "V1PodSpec", types_of) == (OFF_BY_DEFAULT, RETIRED)


def test_every_field_that_the_api_server_describes_is_known(cluster):
    definitions = cluster.call("GET", "/openapi/v2")["definitions"]

    def types_of(model):
        return {
            name: "".join(re.findall(r'"#/definitions/(.+?)"', json.dumps(described)))
            for name, described in definitions[model]["properties"].items()
        }

    lacking, newer = differences(POD_SPEC, "io.k8s.api.core.v1.PodSpec", types_of)
    assert lacking <= OFF_BY_DEFAULT
    assert newer >= RETIRED


def spec_with(path, value):
    def wrapped(inner, step):
        return {step.removesuffix("[0]"): [inner] if step.endswith("[0]") else inner}

    return reduce(wrapped, reversed(path.split(".")), value)


@pytest.mark.parametrize(
    "path",
    [
        "schedulingGroup",
        "resources.novel",
        "securityContext.novel",
        "containers[0].novel",
        "containers[0].ports[0].novel",
        "containers[0].resources.claims[0].novel",
        "containers[0].restartPolicyRules[0].action",
        "initContainers[0].securityContext.novel",
        "initContainers[0].volumeMounts[0].novel",
        "resourceClaims[0].novel",
        "tolerations[0].novel",
        "tolerations[0].operator",
        "volumes[0].emptyDir.novel",
        "volumes[0].ephemeral.volumeClaimTemplate.spec.novel",
        "affinity.nodeAffinity.topologyKey",
    ],
)
def test_an_unknown_field_or_value_is_named_at_any_depth(path):
    assert unknown_features(spec_with(path, "Novel")) == f"Berth does not support spec.{path}"
    assert not unknown_features(spec_with(path, None))


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("evictionResponders[0].name", "example.com/drain"),
        ("hostnameOverride", "db"),
        ("containers[0].restartPolicyRules[0].action", "Restart"),
        ("containers[0].livenessProbe.httpGet.protocol", "HTTP2"),
        ("containers[0].env[0].valueFrom.novel", "x"),
        ("containers[0].lifecycle.novel", "x"),
        ("volumes[0].emptyDir.mode", 0o700),
        ("volumes[0].image.reference", "model"),
        ("volumes[0].secret.defaultUser", 1000),
        ("volumes[0].projected.sources[0].podCertificate.signerName", "example.com/mesh"),
        ("nodeSelector", {}),
    ],
)
def test_a_field_with_no_bearing_on_placement_leaves_no_pod_pending(path, value):
    assert World(node("a")).verdict(pod("p", **spec_with(path, value))) == {"a"}


def test_a_message_names_only_the_first_few_fields():
    problem = Pod.cut(stored(pod("p", containers=[{"name": "c", "novel": 1}] * 8))).shape.problem
    assert problem.endswith("spec.containers[4].novel and 3 more")
