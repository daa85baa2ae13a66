import pytest

from berth.kube import watch
from berth.kube.watch import Expired, NotServed, Watch, list_pages
from berth.model.resource import Resource
from berth_cli.sandbox import objects
from tests.support.waiting import eventually

PODS = Resource("v1", "Pod", "pods", namespaced=True)
VMS = Resource("vm.neon.tech/v1", "VirtualMachine", "virtualmachines", namespaced=True)


def name(manifest):
    return manifest["metadata"]["name"]


def test_pages_are_one_snapshot_and_a_watch_goes_on_from_it(cluster, client, monkeypatch):
    monkeypatch.setattr(watch, "PAGE_SIZE", 2)
    cluster.create_all(objects.pod(each) for each in "abcde")
    pages = list_pages(client, PODS)
    first = next(pages)
    cluster.delete("Pod", "e")
    assert [[name(pod) for pod in page.items] for page in (first, *pages)] == [["a", "b"], ["c", "d"], ["e"]]

    seen = []
    ended_before = cluster.requests("WATCH", "pods")
    with Watch(client, PODS, first.version, timeout_seconds=1) as changes:

        def read():
            seen.extend(
                (event.type, name(event.object)) for event in changes.read(0.1) if event.type != "BOOKMARK"
            )
            return seen

        eventually(lambda: read() and cluster.requests("WATCH", "pods") > ended_before)
        cluster.create(objects.pod("f"))
        eventually(lambda: ("ADDED", "f") in read())
    assert [each for each in seen if each[0] != "MODIFIED"] == [("DELETED", "e"), ("ADDED", "f")]


def test_a_version_before_the_servers_history_is_expired(client):
    list(list_pages(client, VMS))
    with Watch(client, VMS, "1") as changes, pytest.raises(Expired):
        changes.read(30)


@pytest.mark.parametrize(
    "absent", [VMS._replace(plural="others"), VMS._replace(api_version="absent.example/v1")]
)
def test_an_absent_kind_is_not_served(client, absent):
    assert (client.serves(PODS), client.serves(VMS), client.serves(absent)) == (True, True, False)
    with pytest.raises(NotServed):
        list(list_pages(client, absent))
