"""A request is provisioned only if its namespace's ResourceQuotas could hold its pods."""

import pytest

from berth.model.kinds import POD_TEMPLATES, PODS, QUOTAS, REQUESTS
from berth.model.requests.order import ORDER, Line, Order
from berth.model.requests.request import Request
from berth.placement.snapshot import Snapshot
from berth.policy.requests.quota import may_be_own_placeholders, over_quota
from berth.policy.why.subjects import why_request
from berth_cli.sandbox.objects import node, pod, pod_template, request
from state import bookings
from state.queue import REQUEST_QUEUE, offer
from tasks import line
from tasks.requests import reserving
from tests.requests.test_replacements import end, member, train
from tests.requests.workloads import workload
from tests.support.world import World, stored

GPU = "nvidia.com/gpu"
BOOKED = ["CapacityIsFound"]
GATED = {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}


def quota(hard, used=None, name="team", namespace="default", **spec):
    hard = {key: str(value) for key, value in hard.items()}
    status = {
        "hard": hard,
        "used": dict.fromkeys(hard, "0") | {key: str(each) for key, each in (used or {}).items()},
    }
    metadata = {"name": name, "namespace": namespace}
    body = {"spec": {"hard": hard, **spec}, "status": status}
    return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, **body}


def container(name="main", **resources):
    return {"name": name, "image": "pause", "resources": resources}


def named(kind, version, name, **body):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": ""}, **body}


def verdict(template, *others):
    """Of a request for two such pods."""
    asked = request("r", {"t": 2})
    world = World(pod_template("t", **template), asked, *others)
    excess = over_quota(world.snapshot, Request.cut(stored(asked)))
    return excess.message if excess else ""


LIMITED = [container(requests={"cpu": "1"}, limits={"cpu": "3", "hugepages-2Mi": "4Mi", "memory": "1Gi"})]
SIDECAR = container("side", limits={"cpu": "1"}) | {"restartPolicy": "Always"}
DEFAULTS = named(
    "LimitRange", "v1", "usual", spec={"limits": [{"type": "Container", "default": {"cpu": "2"}}]}
)
DEFAULTS["metadata"]["namespace"] = "default"
KATA = named("RuntimeClass", "node.k8s.io/v1", "kata", overhead={"podFixed": {"cpu": "500m"}})
TWO_GPUS = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu", "count": 2}}]}}
CLAIM = named("ResourceClaimTemplate", "resource.k8s.io/v1", "two", spec={"spec": TWO_GPUS})
CLAIM["metadata"]["namespace"] = "default"
CLAIMING = {"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "two"}]}


@pytest.mark.parametrize(
    ("name", "needed", "template"),
    [
        ("pods", 2, {}),
        ("count/pods", 2, {}),
        ("cpu", 2, {"cpu": 1}),
        ("requests.cpu", 2, {"containers": LIMITED}),
        ("memory", 2**31, {"containers": LIMITED}),
        ("limits.cpu", 6, {"containers": LIMITED}),
        ("limits.cpu", 8, {"containers": LIMITED, "initContainers": [SIDECAR]}),
        ("limits.cpu", 7, {"containers": LIMITED, "runtimeClassName": "kata"}),
        ("limits.cpu", 4, {"cpu": 1}),
        (
            "limits.cpu",
            10,
            {"resources": None, "cpu": 1, "initContainers": [container("i", limits={"cpu": "5"})]},
        ),
        ("hugepages-2Mi", 2**23, {"containers": LIMITED}),
        ("requests.hugepages-2Mi", 2**23, {"containers": LIMITED}),
        ("limits.ephemeral-storage", 20, {"resources": {"ephemeral-storage": 10}}),
        (f"requests.{GPU}", 8, {"resources": {GPU: 4}}),
        ("gpu.deviceclass.resource.k8s.io/devices", 4, CLAIMING),
        ("count/resourceclaims.resource.k8s.io", 2, CLAIMING),
    ],
)
def test_what_pods_count_for(name, needed, template):
    cluster = (DEFAULTS, KATA, CLAIM)
    assert verdict(template, *cluster, quota({name: needed + 1}, {name: 1})) == ""
    assert f'"team": {name} is limited' in verdict(template, *cluster, quota({name: needed}, {name: 1}))


def of_class(operator, *values):
    selected = {"scopeName": "PriorityClass", "operator": operator, "values": list(values)}
    return {"scopeSelector": {"matchExpressions": [selected]}}


ANYWHERE = {"topologyKey": "zone", "namespaceSelector": {}, "labelSelector": {}}
AFFINE = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [ANYWHERE]}}}
HIGH = {"priorityClassName": "high"}


@pytest.mark.parametrize(
    ("scope", "inside", "outside"),
    [
        ({"scopes": ["BestEffort"]}, {"cpu": None}, {}),
        ({"scopes": ["NotBestEffort"]}, {}, {"cpu": None, "resources": {GPU: 1}}),
        ({"scopes": ["Terminating"]}, {"activeDeadlineSeconds": 60}, {}),
        ({"scopes": ["NotTerminating"]}, {}, {"activeDeadlineSeconds": 60}),
        ({"scopes": ["CrossNamespacePodAffinity"]}, AFFINE, {}),
        (of_class("In", "high"), HIGH, {}),
        (of_class("In", "usual"), {}, HIGH),
        (of_class("NotIn", "high"), {}, HIGH),
        (of_class("Exists") | {"scopes": ["BestEffort"]}, HIGH | {"cpu": None}, HIGH),
    ],
)
def test_scopes(scope, inside, outside):
    version = "scheduling.k8s.io/v1"
    cluster = (
        named("PriorityClass", version, "high", value=10),
        named("PriorityClass", version, "usual", value=1, globalDefault=True),
        quota({"pods": 1}, **scope),
    )
    assert "exceeded quota" in verdict(inside, *cluster)
    assert verdict(outside, *cluster) == ""


def test_only_the_quotas_and_resources_that_bear_on_it_count():
    spent = quota({f"requests.{GPU}": 1, "services": 0, "pods": 2}, {f"requests.{GPU}": 5})
    elsewhere = quota({"pods": 0}, namespace="other")
    assert verdict({}, spent, elsewhere) == ""
    assert '"tight"' in verdict({}, spent, elsewhere, quota({"pods": 1}, name="tight"))


def test_a_quota_of_limits_admits_no_pod_without_them():
    assert "does not specify limits.memory" in verdict({}, quota({"limits.memory": "1Ti"}))


def message(desk, name):
    return desk.request(name).condition("Provisioned").message


def test_a_request_past_its_quota_takes_no_room_and_is_woken_when_the_quota_grows(office):
    nodes = (node(f"n{at}", resources={GPU: 8}) for at in range(4))
    desk = office(*nodes, quota({f"requests.{GPU}": 8}), keep_room_after=1)
    desk.ask("greedy", 4, template={"resources": {GPU: 8}}, age=100, parameters={"BookingSeconds": "86400"})
    desk.run()
    assert desk.request("greedy").condition("Provisioned").reason == "QuotaExceeded"
    assert f"requests.{GPU} is limited to 8" in message(desk, "greedy")
    assert not desk.slots()
    assert not desk.desk.snapshot().nominations
    why = why_request(desk.desk.snapshot(), desk.settings, desk.request("greedy"))
    assert (why.blocked, "exceeded quota" in why.state) == (True, True)

    desk.run(pod("urgent", resources={GPU: 8}))
    assert desk.node_of("urgent")
    desk.api.delete(PODS, "urgent")
    desk.run(quota({f"requests.{GPU}": 32}))
    assert desk.state("greedy") == BOOKED


@pytest.mark.parametrize("gone", [(REQUESTS, "first"), (QUOTAS, "team")])
def test_other_bookings_count_until_they_end_even_without_their_templates(office, gone):
    desk = office(node("n", 64), quota({"cpu": 6}))
    desk.ask("first", 4, age=2)
    desk.ask("second", 4, age=1)
    desk.run()
    desk.api.delete(POD_TEMPLATES, "first-pods")
    desk.rebuild()
    desk.run()
    assert (desk.state("first"), desk.state("second")) == (BOOKED, [])
    assert "0 used and 4 booked, and it needs 4 more" in message(desk, "second")
    desk.api.delete(*gone)
    assert desk.run().state("second") == BOOKED


@pytest.mark.parametrize("used", [2, 0], ids=["status is current", "status lags"])
@pytest.mark.parametrize(
    "how", [{}, GATED, {"scheduler": "other"}], ids=["running", "gated", "pending elsewhere"]
)
def test_the_pods_of_a_booking_count_once(office, how, used):
    desk = office(node("n", 64), quota({"cpu": 6}))
    desk.ask("first", 4)
    desk.run()
    desk.run(quota({"cpu": 6}, {"cpu": used}), *(pod(f"p{at}", 1, consumes="first", **how) for at in (0, 1)))
    desk.ask("too-much", 3, age=2)
    desk.ask("the-rest", 2, age=1)
    desk.run()
    assert (desk.state("too-much"), desk.state("the-rest")) == ([], BOOKED)


@pytest.mark.parametrize(
    ("name", "marks"),
    [
        ("any", {"consumes": "train"}),
        ("group", {"labels": {"kueue.x-k8s.io/pod-group-name": "group"}}),
        ("pod-worker-1a2b3", {"labels": {"kueue.x-k8s.io/managed": "true"}}),
    ],
)
def test_a_requests_own_pod_that_exists_already_counts_once(office, name, marks):
    desk = office(node("n"), quota({"cpu": 1}, {"cpu": 1}), pod_template("t", 1))
    asked = request("train", {"t": 1})
    owner = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "name": name, "uid": "w"}
    asked["metadata"]["ownerReferences"] = [owner]
    assert desk.run(workload(name), asked).state("train") == []
    assert desk.run(pod("worker", 1, **GATED, **marks)).state("train") == BOOKED


def test_running_pods_count_before_the_quota_has_a_status(office):
    desk = office(node("n", 64), quota({"cpu": 4}) | {"status": {}}, pod("other", 3, node="n"))
    desk.ask("train", 2)
    assert desk.run().state("train") == []
    desk.api.delete(PODS, "other")
    assert desk.run().state("train") == BOOKED


def test_of_two_requests_that_workers_plan_at_once_only_one_is_booked(office, monkeypatch):
    desk = office(node("n", 64), quota({"cpu": 6}))

    def overtaken(*arguments):
        monkeypatch.undo()
        monkeypatch.setattr(line, "may_commit", lambda *_: True)  # as in the search lane, after a while
        desk.ask("quick", 4, age=60)
        desk.deliver()
        own, desk.runtime.snapshot = desk.runtime.snapshot, Snapshot(desk.settings)  # another worker's
        desk.provision()
        desk.runtime.snapshot = own
        return bookings.book(*arguments)

    monkeypatch.setattr(reserving, "book", overtaken)
    desk.ask("slow", 4)
    desk.run()
    assert (desk.state("quick"), desk.state("slow")) == (BOOKED, [])
    assert desk.slots() == {"n": 4}


def test_the_status_follows_a_change_between_quota_and_room(office):
    def reason(*manifests):
        return desk.run(*manifests).request("train").condition("Provisioned").reason

    desk = office(node("n", 4), pod("busy", 4, node="n"), quota({"cpu": 5}))
    desk.ask("train", 2)
    assert reason() == "QuotaExceeded"
    assert reason(quota({"cpu": 6})) == "CapacityIsNotFound"
    desk.run(quota({"cpu": 1})).api.delete(PODS, "busy")
    assert reason() == "QuotaExceeded"


def test_a_starving_request_gives_its_kept_room_back_when_its_quota_shrinks(office):
    desk = office(node("n", 4), pod("busy", 2, node="n"), quota({"cpu": 9}))
    desk.ask("large", 4, age=301)
    assert desk.run().run(pod("small", 1)).node_of("small") is None
    assert desk.run(quota({"cpu": 3})).node_of("small") == "n"


def test_a_line_for_quota_is_not_rewritten_as_it_moves_up(office):
    desk = office(node("n", 64), quota({"cpu": 2}))
    for at in range(5):
        desk.ask(f"r{at}", 1 + at % 2, age=9 - at)
    desk.ask("last", 2)
    version = desk.run().request("last").version
    for name in ("r0", "r2"):
        desk.api.delete(REQUESTS, name)
        offer(desk.run().desk.store, REQUEST_QUEUE, woken=[desk.request("last").uid])
        assert desk.run().request("last").version == version


def test_room_that_is_kept_for_a_replacement_keeps_its_quota_too(office):
    desk = office(node("n", 64), quota({"cpu": 4}), train())
    desk.ask("train", 2, cpu=2)
    desk.run().run(member("p"), member("q")).ask("next", 1, cpu=2)
    assert end(desk.run(), "p").run().state("next") == []
    assert desk.run(train(suspend=True)).state("next") == BOOKED


@pytest.mark.parametrize(
    ("groups", "hard", "is_explained"),
    [((), 8, True), ((), 7, False), ((Line(group="pool", size=0, target=2),), 8, False)],
    ids=["placeholders", "a quota that is too small", "a node group"],
)
def test_a_quota_may_count_placeholders_before_the_ledger_has_them(groups, hard, is_explained):
    written = Order(id="1", created=1, deadline=2**33, groups=groups).model_dump_json()
    asked = request("r", {"t": 2}) | {"status": {"provisioningClassDetails": {ORDER: written}}}
    world = World(pod_template("t", 4), asked, quota({"cpu": hard}, used={"cpu": 8}))
    assert over_quota(world.snapshot, Request.cut(stored(asked)))
    assert may_be_own_placeholders(world.snapshot, Request.cut(stored(asked))) == is_explained
