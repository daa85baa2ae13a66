"""A template is measured as the pod that the real API server stores for it."""

import pytest

from berth.model.kinds import POD_TEMPLATES
from berth.model.requests.admission import Absent
from berth.model.requests.request import Request
from berth.model.shape import cut_shape
from berth.placement.bookings.pod_sets import Unbuildable, pod_sets_of
from berth_cli.sandbox.client import Refused
from berth_cli.sandbox.control_plane import Sandbox
from berth_cli.sandbox.objects import namespace, pod, pod_template, request
from tests.support.constraints import avoiding, term
from tests.support.waiting import eventually
from tests.support.world import World, stored


def manifest(version, kind, name, **body):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **body}


def container(name="main", **fields):
    return {"name": name, "image": "pause", **fields}


def limit_range(space, **item):
    made = manifest("v1", "LimitRange", "limits", spec={"limits": [{"type": "Container", **item}]})
    return made | {"metadata": {"name": "limits", "namespace": space}}


def measure(world, template):
    world.put(template)
    metadata = template["metadata"]
    asked = request("r", {metadata["name"]: 1}, namespace=metadata["namespace"])
    return pod_sets_of(world.snapshot, Request.cut(stored(asked)))[0].shape


KATA = manifest(
    "node.k8s.io/v1",
    "RuntimeClass",
    "kata",
    handler="kata",
    overhead={"podFixed": {"cpu": "250m", "memory": "120Mi"}},
    scheduling={"nodeSelector": {"virt": "yes"}, "tolerations": [{"key": "virt", "operator": "Exists"}]},
)
DEFAULTS = [
    KATA,
    manifest("scheduling.k8s.io/v1", "PriorityClass", "usual", value=5, globalDefault=True),
    manifest("scheduling.k8s.io/v1", "PriorityClass", "polite", value=70, preemptionPolicy="Never"),
    limit_range("limited", default={"cpu": "2", "memory": "1Gi"}, defaultRequest={"cpu": "500m"}),
    limit_range("capped", max={"cpu": "3"}, min={"memory": "64Mi"}),
]
LIMITED = container(resources={"limits": {"cpu": "1", "nvidia.com/gpu": "2"}})
BARE = {"containers": [container()], "initContainers": [container("proxy", restartPolicy="Always")]}
TEMPLATES = {
    "limits-only": {"containers": [LIMITED]},
    "limit-range": {"namespace": "limited", **BARE},
    "own-limit-before-limit-range": {"namespace": "limited", "containers": [LIMITED]},
    "max-and-min": {"namespace": "capped", **BARE},
    "runtime-class": {"runtimeClassName": "kata", "nodeSelector": {"disk": "ssd"}},
    "priority-class": {"priorityClassName": "polite"},
    "built-in-priority-class": {"priorityClassName": "system-node-critical"},
    "host-network": {"hostNetwork": True, "containers": [container(ports=[{"containerPort": 80}])]},
    "pod-level-limits": {"containers": [LIMITED]},
    "tolerates-all": {"tolerations": [{"operator": "Exists"}]},
    "label-keys": {"labels": {"run": "7"}, **avoiding(term("x", matchLabelKeys=["run"]))},
    "volumes": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]},
}


def test_each_template_has_the_shape_of_its_stored_pod(cluster):
    cluster.create_all([namespace("limited"), namespace("capped")])
    cluster.create_all(DEFAULTS)
    world = World(*DEFAULTS)

    def admitted(template):
        metadata = template["template"]["metadata"] | {"name": "p"}
        path = cluster.path("Pod", namespace=template["metadata"]["namespace"]) + "?dryRun=All"
        try:
            return cut_shape(cluster.call("POST", path, template["template"] | {"metadata": metadata}))
        except Refused as refusal:  # its caches have yet to show a class
            raise AssertionError(refusal) from None

    for name, options in TEMPLATES.items():
        template = pod_template(name, **options)
        if name == "pod-level-limits":  # the builder's `resources` are the container's
            template["template"]["spec"]["resources"] = {"limits": {"cpu": "4", "memory": "1Gi"}}
        template = cluster.create(template)
        ours = measure(world, template).model_dump(exclude={"key", "text"})

        def agrees(template=template, ours=ours, name=name):
            assert ours == admitted(template).model_dump(exclude={"key", "text"}), name
            return True

        eventually(agrees)


@pytest.mark.cluster
def test_a_template_tolerates_what_the_api_servers_plugin_would_add():
    gpu, flags = "nvidia.com/gpu", ["--enable-admission-plugins=ExtendedResourceToleration"]
    init = container("init", resources={"limits": {"a.io/nic": "1", "hugepages-2Mi": "2Mi", "cpu": "1"}})
    template = pod_template("t", containers=[LIMITED], initContainers=[init])
    with Sandbox(flags=flags, crds=None) as sandbox:
        made = sandbox.client.create(pod("p", containers=[LIMITED], initContainers=[init]))
    ours = measure(World(extended_resource_toleration=True), template).tolerations
    assert ours == cut_shape(made).tolerations
    assert {each.key for each in set(ours) - set(measure(World(), template).tolerations)} == {gpu, "a.io/nic"}


def test_a_changed_limit_range_changes_the_measure():
    world, template = World(), pod_template("t", None)
    assert "cpu" not in measure(world, template).requests
    world.put(limit_range("default", default={"cpu": "2"}))
    assert (
        pod_sets_of(world.snapshot, Request.cut(stored(request("r", {"t": 1}))))[0].shape.requests["cpu"]
        == 2000
    )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"priorityClassName": "x"}, Absent, 'PriorityClass "x" not found'),
        ({"runtimeClassName": "x"}, Absent, 'RuntimeClass "x" not found'),
        (
            {"runtimeClassName": "kata", "nodeSelector": {"virt": "no"}},
            Unbuildable,
            "nodeSelector virt conflicts",
        ),
        ({"fieldOfTheFuture": {"a": 1}}, Unbuildable, "does not support spec.fieldOfTheFuture"),
        ({"resources": {"cpu": "lots"}}, Unbuildable, "'lots' is not a quantity"),
    ],
)
def test_a_template_that_gives_no_pod_says_why(options, error, message):
    with pytest.raises(error, match=message):
        measure(World(KATA), pod_template("t", **options))


def test_no_env_value_argument_or_driver_option_is_kept():
    secret = container(env=[{"name": "TOKEN", "value": "hunter2"}], args=["hunter2"], command=["hunter2"])
    volume = {"name": "v", "csi": {"driver": "d", "volumeAttributes": {"password": "hunter2"}}}
    template = pod_template(
        "t", containers=[secret], initContainers=[secret], volumes=[volume], annotations={"note": "hunter2"}
    )
    assert "hunter2" not in POD_TEMPLATES.model.cut(template).encode()
