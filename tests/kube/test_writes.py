import pytest

from berth.kube import writes
from berth.kube.api import Api
from berth.model.base import timestamp
from berth.model.resource import Resource
from berth_cli.sandbox import objects

REQUESTS = Resource("autoscaling.x-k8s.io/v1", "ProvisioningRequest", "provisioningrequests", namespaced=True)
UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "full"}


def identity(created):
    return tuple(created["metadata"][key] for key in ("namespace", "name", "uid", "resourceVersion"))


def condition(type):
    at = timestamp(0)
    return {"type": type, "status": "True", "reason": type, "message": "", "lastTransitionTime": at}


def accept(client, request, **options):
    fields = {"status": {"conditions": [condition("Accepted")]}}
    return writes.update_or_apply(
        client, REQUESTS, *identity(request), fields, subresource="status", **options
    )


def condition_types(cluster):
    status = cluster.get("ProvisioningRequest", "r").get("status", {})
    return sorted(each["type"] for each in status.get("conditions", ()))


def counts(cluster):
    return [
        cluster.requests(verb, REQUESTS.plural, subresource="status") for verb in ("PATCH", "APPLY", "PUT")
    ]


def made_since(cluster, before):
    return [now - then for now, then in zip(counts(cluster), before, strict=True)]


def test_a_binding_binds_once(cluster, client):
    call = writes.binding(*identity(cluster.create(objects.pod("p"))), "n")
    assert [client.send(call).status for _ in range(2)] == [201, 409]
    assert cluster.node_of("p") == "n"


def test_a_binding_is_refused_once_its_pod_has_changed_or_been_replaced(cluster, client):
    namespace, name, uid, version = identity(cluster.create(objects.pod("p")))
    cluster.patch("Pod", "p", {"metadata": {"labels": {"a": "b"}}})
    assert client.send(writes.binding(namespace, name, uid, version, "n")).status == 409
    cluster.delete("Pod", "p")
    *_, successors_version = identity(cluster.create(objects.pod("p")))
    assert client.send(writes.binding(namespace, name, uid, successors_version, "n")).status == 409
    assert cluster.node_of("p") is None


def test_a_pod_condition_keeps_the_others(cluster, client):
    cluster.create(objects.pod("p"))
    *_, version = identity(cluster.patch_status("Pod", "p", {"conditions": [condition("Other")]}))
    call = writes.pod_condition("default", "p", version, UNSCHEDULABLE, nominatedNodeName="n")
    status = client.send(call).checked()["status"]
    assert {each["type"] for each in status["conditions"]} == {"Other", "PodScheduled"}
    assert status["nominatedNodeName"] == "n"


def test_a_late_refusal_never_overwrites_a_binding(cluster, client):
    *_, version = identity(cluster.create(objects.pod("p")))
    cluster.bind("p", "n")
    assert client.send(writes.pod_condition("default", "p", version, UNSCHEDULABLE)).status == 409
    assert cluster.condition("Pod", "p", "PodScheduled")["status"] == "True"


@pytest.mark.parametrize("namespace", ["default", None])
def test_events_are_accepted_whatever_their_names_and_notes(cluster, client, namespace):
    names = ["p.1", "a" * 253 + ".1", "a" * 253 + ".2", "a" * 235 + ".-" * 20, "System:Ü", "::"]
    regarding = {
        "apiVersion": "v1",
        "kind": "Pod" if namespace else "Node",
        "name": "p",
        "namespace": namespace,
    }
    note = "x" + "é" * 2000
    calls = [
        writes.event(name, regarding, "Warning", "Why", "Scheduling", note, "berth", 1e9) for name in names
    ]
    assert [reply.checked()["note"] for reply in client.send_all(calls)] == [note[:512]] * len(names)
    assert len(cluster.events("p")) == len(names)


def test_an_uncontended_write_is_one_update_and_no_apply(cluster, client):
    cluster.create(objects.request("r", {"t": 1}))
    request = cluster.patch_status("ProvisioningRequest", "r", {"conditions": [condition("Other")]})
    before = counts(cluster)
    whole = {"status": {"conditions": [condition("Other"), condition("Accepted")]}}
    accept(client, request, update=whole).checked()
    assert made_since(cluster, before) == [1, 0, 0]
    assert condition_types(cluster) == ["Accepted", "Other"]


def test_a_conflicting_write_is_one_update_and_one_apply_and_keeps_what_came_between(cluster, client):
    request = cluster.create(objects.request("r", {"t": 1}))
    cluster.patch_status("ProvisioningRequest", "r", {"conditions": [condition("Provisioned")]})
    before = counts(cluster)
    accept(client, request).checked()
    assert made_since(cluster, before) == [1, 1, 0]
    assert condition_types(cluster) == ["Accepted", "Provisioned"]


def test_the_apply_never_touches_a_successor_of_the_same_name(cluster, client):
    request = cluster.create(objects.request("r", {"t": 1}))
    cluster.delete("ProvisioningRequest", "r")
    successor = cluster.create(objects.request("r", {"t": 1}))
    replies = [
        accept(client, request),
        writes.update_or_apply(client, REQUESTS, *identity(request), {"metadata": {"labels": {"a": "b"}}}),
    ]
    assert cluster.get("ProvisioningRequest", "r") == successor
    assert [reply.status for reply in replies] == [409, 422]


@pytest.mark.parametrize("subresource", ["", "status"])
@pytest.mark.parametrize("replaced", [False, True], ids=["deleted", "replaced"])
def test_the_apply_writes_nothing_if_its_object_goes_at_the_last_moment(cluster, subresource, replaced):
    manifest = objects.request("r", {"t": 1})
    request = cluster.create(manifest)
    cluster.patch("ProvisioningRequest", "r", {"metadata": {"labels": {"a": "b"}}})
    left = []

    def remove():
        cluster.delete("ProvisioningRequest", "r")
        left.append(cluster.create(manifest) if replaced else None)

    before_each_write = iter([lambda: None, remove])
    fields = {"spec": manifest["spec"], "status": {"conditions": [condition("Accepted")]}}
    with Api(str(cluster.kubeconfig), fence=lambda: next(before_each_write)() is None) as client:
        reply = writes.update_or_apply(client, REQUESTS, *identity(request), fields, subresource=subresource)
    assert [cluster.find("ProvisioningRequest", "r")] == left
    assert reply.status in (404, 409, 422)
