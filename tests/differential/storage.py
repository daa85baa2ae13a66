"""Random storage: classes, volumes, claims and drivers, and the volumes that pods mount."""

from berth_cli.sandbox.objects import HOST, ZONE
from tests.volumes import objects

_CLAIMS = [f"claim{index}" for index in range(14)]
_ZONES = ("east", "west", "north")
_SIZES = ("1Gi", "5Gi", "20Gi")


def random_storage(dice, node_names):
    manifests = [
        objects.storage_class("local"),
        objects.storage_class("fast", objects.DRIVER, zones=dice.sample(_ZONES, dice.randint(0, 2))),
        objects.storage_class("eager", objects.DRIVER, waits=False),
        objects.csi_driver(storageCapacity=dice.chance(0.7)),
    ]
    for name in node_names:
        if dice.chance(0.7):
            manifests.append(objects.csi_node(name, dice.choice((None, 0, 1, 1, 2))))
        if dice.chance(0.5):
            manifests.append(objects.capacity(name, dice.choice(_SIZES), on=name))
        if dice.chance(0.4):
            manifests.append(objects.volume(f"free-{name}", dice.choice(_SIZES), on=name))
    for name in _CLAIMS:
        manifests += _claim(dice, name, node_names)
    return manifests


def random_volumes(dice):
    def source():
        read_only = dice.chance(0.5)
        disk = {
            "iscsi": {"targetPortal": "a:3260", "iqn": "iqn.2001-04.a:b", "lun": 0, "readOnly": read_only}
        }
        return dice.choices((dice.choice(_CLAIMS), disk, objects.ephemeral(), "missing"), (40, 8, 1, 1))[0]

    return objects.mounts(*dice.some(0.35, 3, source))


def _claim(dice, name, node_names):
    if dice.chance(0.35):
        of = dice.choices(("local", "fast", "eager", "unknown"), (8, 8, 1, 1))[0]
        selected = dice.choice(node_names) if dice.chance(0.1) else None
        return [objects.claim(name, dice.choice(_SIZES), of, selected=selected)]
    options = {"modes": ["ReadWriteOncePod" if dice.chance(0.3) else "ReadWriteOnce"]}
    if dice.chance(0.3):
        key, values = dice.choice(((ZONE, _ZONES), (HOST, node_names)))
        options["terms"] = [objects.requiring(key, "In", *dice.sample(values, 2))]
    if dice.chance(0.3):
        key = dice.choice((ZONE, "failure-domain.beta.kubernetes.io/zone"))
        options["labels"] = {key: "__".join(dice.sample(_ZONES, dice.randint(1, 2)))}
    claim, volume = objects.bound(name, **options)
    if dice.chance(0.04):
        return [claim]
    return [claim, volume, *([objects.attachment(name, dice.choice(node_names))] if dice.chance(0.2) else [])]
