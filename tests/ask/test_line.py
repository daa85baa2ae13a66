"""`berth pods`, `berth nodes NAME` and `berth nodes --by`, with the ledger and without."""

from berth_cli.sandbox.objects import namespace, pod_template, request
from tests.gangs.objects import GPU, RACK, gang, gpu_node, gpu_pod
from tests.page.busy import priority_class
from tests.requests import helpers
from tests.support.waiting import eventually


def test_the_line_is_in_the_order_in_which_room_is_then_given(live, cluster, berth, redis_url, monkeypatch):
    classes = [priority_class(f"p{value}", value) for value in (-1, 1, 2)]
    cluster.create_all([gpu_node("a", 2), gpu_pod("hog", 2, node="a"), namespace("other"), *classes])
    berth.start()
    waiting = [
        gpu_pod("last", 2, priorityClassName="p-1", namespace="other"),
        *(gpu_pod(f"web-{n}", labels={"index": str(n)}) for n in range(2)),
        *gang("team", 2, priorityClassName="p2"),
        gpu_pod("gated", schedulingGates=[{"name": "wait"}]),
        gpu_pod("foreign", scheduler="another"),
        pod_template("t", resources={GPU: 2}, priorityClassName="p1"),
        request("booking", {"t": 1}),
    ]
    for manifest in waiting:
        cluster.create(manifest)

    def line(*flags):
        rows = live("pods", "-o", "json", *flags).data["items"]
        assert not any("no answer" in row["reason"] for row in rows)
        return [(row["place"], row["kind"], row["name"], row["count"], row["asks"][GPU]) for row in rows]

    expected = [
        (1, "gang", "team", 2, 2),
        (2, "request", "booking", 1, 2),
        (3, "pod", "web-0", 2, 2),
        (4, "pod", "last", 1, 2),
    ]
    eventually(lambda: line("-A") == expected)
    assert "read from the API server alone" in live("pods").err
    monkeypatch.setenv("BERTH_REDIS_URL", redis_url)
    eventually(lambda: line("-A") == expected)
    assert (line(), line("-n", "other")) == (expected[:3], expected[3:])
    assert line("team-1", "request/booking") == expected[:2]
    assert line("-l", "index in (1)") == [(3, "pod", "web-1", 1, 1)]
    assert live("pods").out.split()[:9] == [
        *["PLACE", "NAME", "PODS", "PRIORITY", "WAITED", "REASON", "1"],
        "gang/team",
        "2",
    ]
    assert live("pods", "hog") == (2, "", 'berth: "hog" does not wait in namespace default\n')
    assert live("pods", "-n", "kube-system") == (0, "", "note: nothing waits in namespace kube-system\n")

    cluster.delete("Pod", "hog")
    eventually(lambda: cluster.placements().keys() == {"team-0", "team-1"})
    for name in ("team-0", "team-1"):
        cluster.delete("Pod", name)
    helpers.answer(cluster, "booking")
    eventually(lambda: [row[2] for row in line("-A")] == ["web-0", "last"])


def test_a_node_names_its_holders_and_totals_are_by_namespace_or_label(live, cluster):
    cluster.create_all([namespace("ml"), gpu_node("a", rack="r1"), gpu_node("b", rack="r2")])
    cluster.create_all([gpu_pod("one", node="a"), *(gpu_pod(n, 2, node=n, namespace="ml") for n in "ab")])
    assert live("nodes", "a").out.endswith(
        "Who holds a\n"
        "NAMESPACE  NAME     STATE    PRIORITY  HOLDS\n"
        f"ml         pod/a    running  0         2 {GPU}, 0.1 cpu\n"
        f"default    pod/one  running  0         1 {GPU}, 0.1 cpu\n"
    )
    (named,), (plain, _) = (live("nodes", *names, "-o", "json").data["items"] for names in ("a", ""))
    assert [(each["name"], each["amounts"][GPU]) for each in named.pop("holders")] == [("a", 2), ("one", 1)]
    assert named == plain

    def gpus(part, *flags):
        found = live("nodes", "-o", "json", *flags).data["items"]
        return {each["name"]: each["resources"][GPU][part] for each in found}

    assert gpus("running", "--by", "namespace") == {"default": 1, "ml": 4}
    assert gpus("running", "--by", "namespace", "-l", f"{RACK}=r2") == {"ml": 2}
    assert gpus("free", "--by", RACK) == {"r1": 1, "r2": 2}
    assert f"ml         {GPU}  4        -       -     4\n" in live("nodes", "--by", "ns").out
    assert live("nodes", "-l", "a in b").code == 2
