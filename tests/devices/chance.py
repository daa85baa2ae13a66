"""Random slices and claims."""

from berth_cli.sandbox.objects import ZONE, namespace, node
from tests.devices.objects import DRIVER, claim, device, device_class, has, resource_slice, user, wanting

NAMESPACE = "admins"
NET = "net.example.com"
_OWN = f'device.attributes["{DRIVER}"]'
_MEMORY = f'device.capacity["{DRIVER}"].memory'
_SELECTORS = (
    has("model", '== "a100"'),
    has("model", 'in ["a100", "h100"]'),
    has("model", '.upperAscii().startsWith("H")'),
    has("model", '.matches("^[ah][0-9]+$")'),
    has("firmware", '.isGreaterThan(semver("1.9.0"))'),
    has("firmware", '.compareTo(semver("2.0.0")) < 0'),
    has("firmware", ".major() == 1"),
    f'{_MEMORY}.compareTo(quantity("40Gi")) >= 0',
    f'{_MEMORY}.add(quantity("24Gi")) == quantity("65536Mi")',
    f"has({_OWN}.numa) && {_OWN}.numa == 1",
    f"{_OWN}.?numa.orValue(0) < 1",
    f'"numa" in {_OWN}',
    f'cel.bind(own, {_OWN}, own.healthy || own.model != "t4")',
    f'{_OWN}.exists(name, name.startsWith("nu"))',
    'device.attributes["absent.example.com"].size() == 0',
)
_FAILING = (has("colour", "== 1"), f"{_OWN}.model", has("model", "> 3"))


def random_cluster(dice):
    """Returns the manifests, and whether every pool is complete."""
    names = [f"n{index}" for index in range(dice.randint(1, 5))]
    manifests = [
        namespace(NAMESPACE, {"resource.kubernetes.io/admin-access": "true"}),
        *(node(name, 64, zone=dice.choice("xy")) for name in names),
        device_class(),
        device_class("healthy", f'device.driver == "{DRIVER}"', f"{_OWN}.healthy"),
        device_class("net", f'device.driver == "{NET}"'),
    ]
    complete = dice.chance(0.8)
    for name in names:
        parts = dice.randint(1, 2)
        for part in range(parts):
            pool = {"pool": name, "generation": 2, "count": parts + (not complete and name == "n0")}
            manifests.append(resource_slice(f"{name}-{part}", _devices(dice, part), nodeName=name, **pool))
        if dice.chance(0.3):
            manifests.append(resource_slice(f"{name}-old", _devices(dice, "old"), pool=name, nodeName=name))
    zone = {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["x"]}]}]}
    for name, where in (("everywhere", {"allNodes": True}), ("zonal", {"nodeSelector": zone})):
        if dice.chance(0.7):
            manifests.append(
                resource_slice(name, _devices(dice, name), driver=dice.choice([DRIVER, NET]), **where)
            )
    return manifests, complete


def random_user(dice, name, earlier, *, may_ask_for_all, fails=False):
    """A pod and its new claims. It may also share one of the `earlier` claims."""
    if fails:
        claims = [claim(f"{name}-0", wanting(1, dice.choice(_FAILING)), namespace=NAMESPACE)]
    else:
        claims = [_claim(dice, f"{name}-{index}", may_ask_for_all) for index in range(dice.choice([1, 1, 2]))]
    names = [each["metadata"]["name"] for each in claims]
    if earlier and dice.chance(0.2):
        names.append(dice.choice(earlier))
    return user(name, *names, namespace=NAMESPACE), claims


def _devices(dice, prefix):
    return [
        device(
            f"d{prefix}-{index}",
            dice.choice(["16Gi", "40Gi", "80G"]),
            model=dice.choice(["a100", "h100", "t4"]),
            healthy=dice.chance(0.8),
            firmware={"version": dice.choice(["1.9.0", "1.10.0", "2.0.0-rc.1", "2.0.0"])},
            **({"numa": dice.randint(0, 1)} if dice.chance(0.8) else {}),
            **{"topology.example.com/switch": dice.choice(["s1", "s2"])},
        )
        for index in range(dice.randint(1, 7))
    ]


def _claim(dice, name, may_ask_for_all):
    # Where `All` breaks a constraint, upstream refuses every node and Berth only that one.
    constrained = dice.chance(0.4)

    def request(first=True, **fields):
        # As a later alternative, `All` gets too few devices from upstream.
        count = (
            "All"
            if first and may_ask_for_all and not constrained and dice.chance(0.25)
            else dice.choice([1, 1, 1, 2, 2, 3])
        )
        of = dice.choice(["gpu", "gpu", "gpu", "gpu", "healthy", "healthy", "net"])
        selectors = [] if of == "net" else dice.some(0.6, 2, lambda: dice.choice(_SELECTORS))
        return wanting(count, *selectors, of=of, **fields)

    requests = [
        [request(), request(first=False)]
        if dice.chance(0.25)
        else request(**{"adminAccess": True} if dice.chance(0.2) else {})
        for _ in range(dice.choice([1, 1, 2]))
    ]
    names = [
        f"r{at}/s0" if isinstance(each, list) and dice.chance(0.5) else f"r{at}"
        for at, each in enumerate(requests)
    ]
    attributes = [f"{DRIVER}/numa", f"{DRIVER}/model", "topology.example.com/switch"]

    def match():
        return {
            "matchAttribute": dice.choice(attributes),
            "requests": dice.some(0.3, 1, lambda: dice.choice(names)),
        }

    return claim(name, *requests, namespace=NAMESPACE, constraints=dice.some(constrained, 2, match))
