"""Random storage, and random volumes for pods. Claims come in every state that the rules tell apart."""

from berth_cli.sandbox.objects import HOST, ZONE
from tests.volumes import objects
from tests.volumes.objects import DRIVER

_EBS = "ebs.csi.aws.com"
_CLASSES = {
    "local": objects.NO_PROVISIONER,
    "fast": DRIVER,
    "tracked": "tracked.example.com",
    "in-tree": "kubernetes.io/aws-ebs",
}
_DRIVERS = (DRIVER, "tracked.example.com", _EBS)
_SIZES = ("1Gi", "2G", "2Gi", "5Gi")
_MODES = (["ReadWriteOnce"], ["ReadWriteOnce", "ReadOnlyMany"], ["ReadWriteOncePod"])
_LABELS = {"speed": ("ssd", "hdd")}
_ZONES = ("east", "west", "north")
_BOUND = [f"bound{index}" for index in range(10)]
_WAITING = [f"waiting{index}" for index in range(10)]
_FAULTY = ("missing", "immediate", "classless", "named", "lost", "orphan")


def random_storage(dice, node_names):
    """Manifests, in an order in which they can be created."""
    return [
        *(
            objects.storage_class(name, provisioner, zones=dice.sample(_ZONES, dice.choice((0, 0, 1, 2))))
            for name, provisioner in _CLASSES.items()
        ),
        objects.storage_class("immediate", DRIVER, waits=False),
        objects.csi_driver(_CLASSES["tracked"], storageCapacity=dice.chance(0.9)),
        *(_csi_node(dice, name) for name in node_names if dice.chance(0.8)),
        *(_capacity(dice, f"room{index}", node_names) for index in range(dice.randint(0, 5))),
        *(each for name in _BOUND for each in _bound(dice, name, node_names)),
        *(_waiting(dice, name, node_names) for name in _WAITING),
        *(_free(dice, index, node_names) for index in range(dice.randint(2, 20))),
        *(objects.attachment(name, dice.choice(node_names)) for name in _BOUND if dice.chance(0.3)),
        objects.claim("immediate", of="immediate"),
        objects.claim("classless", of=dice.choice(("", "unknown"))),
        objects.claim("named", volumeName="free0"),
        objects.claim("lost", bound_to="gone") | {"status": {"phase": "Lost"}},
        objects.claim("orphan", bound_to="gone"),
        # The ephemeral claims of some pods, left by earlier pods of their names.
        *(
            objects.claim(f"p{index}-v0", metadata=objects.owned_by("p", "earlier"))
            for index in range(0, 99, 9)
        ),
    ]


def random_volumes(dice):
    sorts = {
        lambda: dice.choice(_BOUND): 10,
        lambda: dice.choice(_WAITING): 10,
        lambda: dice.choice(_FAULTY): 1,
        lambda: _inline(dice): 6,
        objects.ephemeral: 0.5,
    }
    sources = dice.some(0.4, 3, lambda: dice.choices(list(sorts), list(sorts.values()))[0]())
    # None twice: kube-scheduler would want two volumes for one unbound claim.
    return objects.mounts(*(each for index, each in enumerate(sources) if each not in sources[:index]))


def _csi_node(dice, name):
    made = [objects.csi_node(name, dice.choice((None, 0, 1, 1, 2, 3)), driver) for driver in _DRIVERS]
    return made[0] | {"spec": {"drivers": [each["spec"]["drivers"][0] for each in made if dice.chance(0.8)]}}


def _capacity(dice, name, node_names):
    where = dice.choices(
        ({"on": dice.choice(node_names)}, {"nodeTopology": _term(dice, node_names)}, {}), (4, 4, 1)
    )[0]
    largest = dice.labels({"maximumVolumeSize": _SIZES}, 0.3)
    return objects.capacity(
        name, dice.choice(_SIZES), dice.choice(("tracked",) * 4 + ("fast",)), **where, **largest
    )


def _term(dice, node_names):
    """Serves as a label selector and as a node selector's term."""

    def requirement():
        key, values = dice.choice(((ZONE, _ZONES), (HOST, node_names)))
        operator = dice.choice(("In", "In", "NotIn"))
        return {"key": key, "operator": operator, "values": dice.sample(values, dice.randint(1, 2))}

    return {"matchExpressions": dice.some(0.95, 2, requirement)}


def _reach(dice, node_names):
    by_name = objects.requiring("metadata.name", "In", dice.choice(node_names))["matchExpressions"]
    return dice.choices(
        (
            [],
            [objects.requiring(HOST, "In", dice.choice(node_names))],
            [objects.requiring(ZONE, "In", dice.choice(_ZONES))],
            dice.some(1, 2, lambda: _term(dice, node_names)),
            [{"matchFields": by_name}],
        ),
        (4, 4, 3, 3, 1),
    )[0]


def _bound(dice, name, node_names):
    zones = (*_ZONES, "east__west")
    labels = dice.labels({ZONE: zones, "failure-domain.beta.kubernetes.io/zone": zones}, 0.2)
    source = dice.choices(
        (None, {"awsElasticBlockStore": {"volumeID": dice.choice("abc")}}, {"hostPath": {"path": "/data"}}),
        (4, 1, 1),
    )[0]
    return objects.bound(
        name, modes=dice.choice(_MODES), labels=labels, source=source, terms=_reach(dice, node_names)
    )


def _waiting(dice, name, node_names):
    spec = _traits(dice) | ({"selector": {"matchLabels": dice.labels(_LABELS)}} if dice.chance(0.15) else {})
    selected = dice.choice(node_names) if dice.chance(0.1) else None
    return objects.claim(name, dice.choice(_SIZES[:3]), _class(dice), selected=selected, **spec)


def _free(dice, index, node_names):
    # Sizes differ, because upstream breaks a tie between volumes at random.
    size = f"{dice.choice((1, 2, 5)) * 1024 + index}Mi"
    made = objects.volume(
        f"free{index}",
        size,
        _class(dice),
        terms=_reach(dice, node_names),
        claimed_by=f"waiting{index}" if dice.chance(0.15) else None,
        metadata={"labels": dice.labels(_LABELS)},
        **_traits(dice),
    )
    return made | ({"status": {"phase": "Released"}} if dice.chance(0.1) else {})


def _class(dice):
    return dice.choices(list(_CLASSES), (5, 2, 3, 1))[0]


def _traits(dice):
    rare = dice.labels({"volumeMode": ["Block"], "volumeAttributesClassName": ["gold"]}, 0.07)
    return rare | {"accessModes": dice.choices(_MODES, (6, 2, 1))[0]}


def _inline(dice):
    name, access = dice.choice("ab"), {"readOnly": dice.chance(0.5)}
    iscsi = {"iqn": f"iqn.2026-01.com.example:{name}", "targetPortal": "portal", "lun": 0}
    return dice.choice(
        (
            {"awsElasticBlockStore": {"volumeID": name, **access}},
            {"gcePersistentDisk": {"pdName": name, **access}},
            {"iscsi": iscsi | access},
            {"rbd": {"image": name, "monitors": dice.sample("mno", dice.randint(1, 2)), **access}},
            {"csi": {"driver": DRIVER}},
            {"emptyDir": {}},
        )
    )
