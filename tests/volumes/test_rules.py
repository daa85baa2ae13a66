"""Each volume rule's verdict: the nodes that pass, or the reasons why none does."""

import pytest

from berth_cli.sandbox.objects import HOST, ZONE, node
from tests.support.world import World
from tests.volumes.objects import (
    DRIVER,
    attachment,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    ephemeral,
    owned_by,
    requiring,
    storage_class,
    volume,
)
from tests.volumes.pods import NODES, stand_in, user

ALL = {"a", "b", "c"}
NO_VOLUME = "3 node(s) didn't find available persistent volumes to bind"
IMMEDIATE = "pod has unbound immediate PersistentVolumeClaims"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
GOING = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
LOCAL, FAST = storage_class(), storage_class("fast", DRIVER)
TRACKED = [FAST, csi_driver(storageCapacity=True), claim("x", "5Gi", "fast")]
AWAITED = csi_driver(annotations={"berth/wait-for-driver": "true"})


def ebs(name, **more):
    return {"awsElasticBlockStore": {"volumeID": name, **more}}


def gce(**more):
    return {"gcePersistentDisk": {"pdName": "d", **more}}


def iscsi(**more):
    return {"iscsi": {"iqn": "iqn.2026-01.com.example:d", "targetPortal": "portal", "lun": 0, **more}}


def rbd(*monitors, **more):
    return {"rbd": {"image": "d", "monitors": list(monitors), **more}}


def on_a(*sources, **options):
    return user("there", *sources, node="a", **options)


def cases(table):
    return pytest.mark.parametrize(("objects", "sources", "expected"), table.values(), ids=table)


def check(objects, sources, expected):
    """The verdict is the same whether indexes are built last or follow each change, in either order."""
    asker = user("p", *sources)
    assert World(*NODES, *objects).verdict(asker) == expected
    for order in ([*NODES, *objects], [*NODES, *objects][::-1]):
        world = World(node("spare"), LOCAL, claim("warm"), *bound("warmer"))
        world.verdict(user("warm", "warm", "warmer", ebs("warm")))
        world.remove(node("spare"))
        world.remove(LOCAL)
        world.put(*order)
        assert world.verdict(asker) == expected


@cases(
    {
        "missing claim": ([], ["x"], 'persistentvolumeclaim "x" not found'),
        "a missing claim is reported before any other fault": (
            [claim("x", metadata=GOING)],
            ["x", "y"],
            'persistentvolumeclaim "y" not found',
        ),
        "EBS clashes even read-only": (
            [on_a(ebs("d", readOnly=True))],
            [ebs("d", readOnly=True)],
            {"b", "c"},
        ),
        "another EBS disk": ([on_a(ebs("d"))], [ebs("e")], ALL),
        "GCE readers share": ([on_a(gce(readOnly=True))], [gce(readOnly=True)], ALL),
        "GCE writer meets reader": ([on_a(gce(readOnly=True))], [gce()], {"b", "c"}),
        "iSCSI reader meets writer": ([on_a(iscsi())], [iscsi(readOnly=True)], {"b", "c"}),
        "RBD with a common monitor": ([on_a(rbd("m", "n"))], [rbd("n", "o", pool="rbd")], {"b", "c"}),
        "RBD with other monitors": ([on_a(rbd("m"))], [rbd("n")], ALL),
        "RBD in another pool": ([on_a(rbd("m"))], [rbd("m", pool="other")], ALL),
        "ReadWriteOnce is not checked": ([*bound("x"), on_a("x")], ["x"], ALL),
        "ReadWriteOncePod unused": (bound("x", modes=["ReadWriteOncePod"]), ["x"], ALL),
        "ReadWriteOncePod of that name in another namespace": (
            [*bound("x", modes=["ReadWriteOncePod"]), on_a("x", namespace="other")],
            ["x"],
            ALL,
        ),
        "ReadWriteOncePod in use, and a disk clash, which comes first": (
            [*bound("x", modes=["ReadWriteOncePod"]), on_a("x", gce())],
            ["x", gce()],
            "1 node(s) had no available disk, 2 node(s) unavailable due to PersistentVolumeClaim with "
            "ReadWriteOncePod access mode already in-use by another pod",
        ),
    }
)
def test_restrictions(objects, sources, expected):
    check(objects, sources, expected)


@cases(
    {
        "no CSINode": (bound("x"), ["x"], ALL),
        "no count": ([*bound("x"), csi_node("a", None)], ["x"], ALL),
        "exactly at the limit": ([*bound("x"), *bound("y"), csi_node("a", 2), on_a("y")], ["x"], ALL),
        "past the limit": ([*bound("x"), *bound("y"), csi_node("a", 1), on_a("y")], ["x"], {"b", "c"}),
        "everywhere": (
            [*bound("x"), *bound("y"), *(csi_node(name, 1) for name in ALL)],
            ["x", "y"],
            "3 node(s) exceed max volume count",
        ),
        "another driver's limit": ([*bound("x"), csi_node("a", 0, "other")], ["x"], ALL),
        "a mounted volume is free, even past the limit": (
            [*bound("x"), *bound("y"), csi_node("a", 1), on_a("x", "y")],
            ["x"],
            ALL,
        ),
        "two volumes of one handle are one": (
            [
                *bound("x"),
                *bound("y", source={"csi": {"driver": DRIVER, "volumeHandle": "x"}}),
                csi_node("a", 1),
            ],
            ["x", "y"],
            ALL,
        ),
        "an unbound claim counts for its provisioner": (
            [FAST, claim("x", of="fast"), claim("y", of="fast"), csi_node("a", 1), on_a("y")],
            ["x"],
            {"b", "c"},
        ),
        "a leftover attachment counts": (
            [*bound("x"), *bound("y"), csi_node("a", 1), attachment("y", "a")],
            ["x"],
            {"b", "c"},
        ),
        "an attachment and its pod count once": (
            [*bound("x"), *bound("y"), csi_node("a", 2), attachment("y", "a"), on_a("y")],
            ["x"],
            ALL,
        ),
        "in-tree disks count for their CSI driver": (
            [*bound("x", source=ebs("x")), csi_node("a", 1, "ebs.csi.aws.com"), on_a(ebs("y"))],
            ["x"],
            {"b", "c"},
        ),
        "inline CSI does not count": ([csi_node("a", 0)], [{"csi": {"driver": DRIVER}}], ALL),
        "an awaited driver": (
            [*bound("x"), AWAITED, csi_node("a", None), csi_node("b", 1, "x")],
            ["x"],
            {"a"},
        ),
        "an awaited driver that is full where it is": (
            [*bound("x"), csi_driver(preventPodSchedulingIfMissing=True), csi_node("a", 0)],
            ["x"],
            f"1 node(s) exceed max volume count, 2 {DRIVER} CSI driver is not installed on the node",
        ),
    }
)
def test_limits(objects, sources, expected):
    check(objects, sources, expected)


@cases(
    {
        "claim being deleted": (
            [claim("x", metadata=GOING)],
            ["x"],
            'persistentvolumeclaim "x" is being deleted',
        ),
        "lost claim": (
            [claim("x", bound_to="y") | {"status": {"phase": "Lost"}}],
            ["x"],
            'persistentvolumeclaim "x" bound to non-existent persistentvolume "y"',
        ),
        "immediate class": ([storage_class(waits=False), claim("x")], ["x"], IMMEDIATE),
        "unknown class": ([claim("x", of="unknown")], ["x"], IMMEDIATE),
        "named volume, not yet bound": ([LOCAL, claim("x", volumeName="v"), volume("v")], ["x"], IMMEDIATE),
        "affinity": (bound("x", terms=[requiring(ZONE, "In", "east")]), ["x"], {"a", "b"}),
        "affinities that exclude each other": (
            [*bound("x", on="a"), *bound("y", on="b")],
            ["x", "y"],
            "3 node(s) didn't match PersistentVolume's node affinity",
        ),
        "matchFields restricts nothing": (
            bound("x", terms=[{"matchFields": requiring("metadata.name", "In", "a")["matchExpressions"]}]),
            ["x"],
            ALL,
        ),
        "ephemeral, not made yet": (
            [],
            [ephemeral()],
            'waiting for ephemeral volume controller to create the persistentvolumeclaim "p-v0"',
        ),
        "ephemeral, of an earlier pod": (
            [claim("p-v0", metadata=owned_by("p", "earlier"))],
            [ephemeral()],
            "PVC default/p-v0 was not created for pod default/p (pod is not owner)",
        ),
        "ephemeral": (
            [LOCAL, claim("p-v0", metadata=owned_by("p", "uid-p")), volume("v", on="b")],
            [ephemeral()],
            {"b"},
        ),
        "ephemeral, whose volume is gone": (
            [claim("p-v0", bound_to="v", metadata=owned_by("p", "uid-p"))],
            [ephemeral()],
            "3 node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)",
        ),
    }
)
def test_claims_and_bound_volumes(objects, sources, expected):
    check(objects, sources, expected)


@pytest.mark.parametrize(
    "unfit",
    [
        pytest.param(volume("v", "1023Mi"), id="too small"),
        pytest.param(volume("v", of="other"), id="another class"),
        pytest.param(volume("v", volumeMode="Block"), id="another mode"),
        pytest.param(volume("v", accessModes=["ReadOnlyMany"]), id="another access mode"),
        pytest.param(volume("v", volumeAttributesClassName="gold"), id="other attributes"),
        pytest.param(volume("v", claimed_by="y"), id="another claim's"),
        pytest.param(
            volume("v", claimRef={"namespace": "default", "name": "x", "uid": "old"}), id="a namesake's"
        ),
        pytest.param(volume("v", metadata=GOING), id="being deleted"),
        pytest.param(volume("v") | {"status": {"phase": "Pending"}}, id="not available yet"),
        pytest.param(volume("v", terms=[{}]), id="an empty term"),
    ],
)
def test_an_unfit_volume_is_passed_over(unfit):
    check([LOCAL, claim("x"), unfit, volume("fit", on="c")], ["x"], {"c"})


@cases(
    {
        "no volume": ([LOCAL, claim("x")], ["x"], NO_VOLUME),
        "selector": (
            [
                LOCAL,
                claim("x", selector={"matchLabels": {"tier": "gold"}}),
                volume("v", on="a", metadata={"labels": {"tier": "gold"}}),
                volume("w", on="b"),
            ],
            ["x"],
            {"a"},
        ),
        "each claim needs its own": (
            [LOCAL, claim("x"), claim("y"), volume("u", on="a"), volume("v", on="b"), volume("w", on="b")],
            ["x", "y"],
            {"b"},
        ),
        "a claim mounted twice needs one": ([LOCAL, claim("x"), volume("v", on="a")], ["x", "x"], {"a"}),
        "a volume that two terms reach is still one": (
            [
                LOCAL,
                claim("x"),
                claim("y"),
                volume("v", terms=[requiring(HOST, "In", "a"), requiring(ZONE, "NotIn", "west")]),
                volume("w", on="b"),
            ],
            ["x", "y"],
            {"b"},
        ),
        "a volume set aside for the claim excludes others": (
            [LOCAL, claim("x"), volume("v", on="a", claimed_by="x"), volume("w", on="b")],
            ["x"],
            {"a"},
        ),
        "provisioning": ([FAST, claim("x", of="fast")], ["x"], ALL),
        "allowed topologies, or an existing volume": (
            [
                storage_class("fast", DRIVER, zones=["west"]),
                claim("x", of="fast"),
                volume("v", of="fast", on="a"),
            ],
            ["x"],
            {"a", "c"},
        ),
        "selected node": ([FAST, claim("x", of="fast", selected="b"), volume("v", of="fast")], ["x"], {"b"}),
        "selected node that is gone": ([FAST, claim("x", of="fast", selected="gone")], ["x"], NO_VOLUME),
        "no capacity published": (TRACKED, ["x"], "3 node(s) did not have enough free storage"),
        "capacity by node and class": (
            [
                *TRACKED,
                capacity("1", "5Gi", on="a"),
                capacity("2", "4Gi", on="b"),
                capacity("3", "9Gi", "z", on="c"),
            ],
            ["x"],
            {"a"},
        ),
        "the largest volume overrides capacity": (
            [*TRACKED, capacity("1", "9Gi", on="a", maximumVolumeSize="4Gi"), capacity("2", "9Gi", on="b")],
            ["x"],
            {"b"},
        ),
        "an empty topology is every node": ([*TRACKED, capacity("1", "9Gi", nodeTopology={})], ["x"], ALL),
        "no topology is no node": (
            [*TRACKED, capacity("1", "9Gi"), capacity("2", "9Gi", on="c")],
            ["x"],
            {"c"},
        ),
        "a node can fail on a bound and on an unbound claim": (
            [LOCAL, *bound("x", on="a"), claim("y")],
            ["x", "y"],
            f"2 node(s) didn't match PersistentVolume's node affinity, {NO_VOLUME}",
        ),
    }
)
def test_claims_that_wait_for_their_pod(objects, sources, expected):
    check(objects, sources, expected)


@cases(
    {
        "zone": (bound("x", labels={ZONE: "west"}), ["x"], {"c"}),
        "list of zones": (bound("x", labels={ZONE: "north__east"}), ["x"], {"a", "b"}),
        "malformed list": (bound("x", labels={ZONE: "north____west"}), ["x"], ALL),
        "no such zone": (bound("x", labels={ZONE: "north"}), ["x"], "3 node(s) had no available volume zone"),
        "a node with no zone passes": ([*bound("x", labels={ZONE: "north"}), node("d")], ["x"], {"d"}),
        "beta falls back": (bound("x", labels={BETA_ZONE: "west"}), ["x"], {"c"}),
        "but not the other way": (
            [*bound("x", labels={ZONE: "west"}), node("d", labels={BETA_ZONE: "west"})],
            ["x"],
            {"c"},
        ),
        "missing volume": ([claim("x", bound_to="v")], ["x"], 'persistentvolume "v" not found'),
    }
)
def test_zones(objects, sources, expected):
    check(objects, sources, expected)


@cases(
    {
        "existing volume": ([LOCAL, volume("v", on="b")], [ephemeral()], {"b"}),
        "too large": ([LOCAL, volume("v", on="b")], [ephemeral("2Gi")], NO_VOLUME),
        "default class": (
            [LOCAL, storage_class("fast", DRIVER, zones=["west"], default=True)],
            [ephemeral(of=None)],
            {"c"},
        ),
        "no class, by choice": ([storage_class("fast", DRIVER, default=True)], [ephemeral(of="")], NO_VOLUME),
        "immediate class": ([storage_class("fast", DRIVER, waits=False)], [ephemeral(of="fast")], ALL),
        "attach limit": ([FAST, csi_node("a", 1)], [ephemeral(of="fast"), ephemeral(of="fast")], {"b", "c"}),
    }
)
def test_a_pod_to_come_is_judged_by_its_claim_templates(objects, sources, expected):
    assert World(*NODES, *objects).verdict(stand_in("p", *sources)) == expected


def test_an_unknown_kind_of_volume_is_named():
    check([], [{"emptyDir": {}}, {"hologram": {}}], "Berth does not support spec.volumes[1].hologram")
