"""Random slices and claims."""

from berth_cli.sandbox.objects import HOST, ZONE, namespace, node, pod
from tests.devices.objects import (
    DRIVER,
    GPU,
    claim,
    counters,
    device,
    device_class,
    has,
    partition,
    resource_slice,
    shared,
    taint_rule,
    user,
    wanting,
)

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
_SIZED = ("whole", "shared")
_POLICIES = (
    None,
    {"default": "2", "validValues": ["2", "4", "6"]},
    {"default": "3", "validRange": {"min": "3"}},
    {"default": "1", "validRange": {"min": "1", "max": "7", "step": "3"}},
)
_TOLERATIONS = (
    [],
    [],
    [{"operator": "Exists"}],
    [{"key": "unhealthy", "value": "x"}],
    [{"key": "unhealthy", "operator": "Exists", "effect": "NoSchedule"}],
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


def newer_cluster(dice):
    """Manifests with shares, partitions, devices that span nodes, taints and an extended resource."""
    names = [f"n{index}" for index in range(dice.randint(2, 4))]
    manifests = [
        namespace(NAMESPACE),
        *(node(name, 64, resources={GPU: 2} if dice.chance(0.3) else {}) for name in names),
        device_class("whole", has("sort", '== "whole"'), extendedResourceName=GPU),
        *(device_class(sort, has("sort", f'== "{sort}"')) for sort in ("shared", "part", "span")),
    ]
    for name in names:
        # Upstream checks capacity against another device of the slice too, so those of one slice are alike.
        size = dice.choice(["4", "8"])
        wholes = [_marked(dice, device(f"w{at}", size), "whole") for at in range(3)]
        cards = [_marked(dice, shared(f"s{at}", "12", dice.choice(_POLICIES)), "shared") for at in range(3)]
        manifests += [_slice_of(name, each[0]["name"], each) for each in (wholes, *zip(cards))]
        parts = [
            partition(_marked(dice, device(f"m{at}"), "part"), dice.choice("ab"), **_drawn(dice))
            for at in range(8)
        ]
        manifests.append(
            _slice_of(name, "parts", parts, sets=[counters(each, cores=4, ram=6) for each in "ab"])
        )
    spans = [
        partition(_marked(dice, device(f"t{at}"), "span"), "a", **_drawn(dice)) | _somewhere(dice, names)
        for at in range(6)
    ]
    sets = [counters("a", cores=6, ram=8)]
    manifests.append(resource_slice("tpus", spans, sets=sets, perDeviceNodeSelection=True))
    selectors = [
        {"pool": dice.choice(names), "device": dice.choice(["w0", "s0"])},
        {"driver": DRIVER, "device": dice.choice(["w1", "s1"])},
        {"deviceClassName": "shared", "selectors": [{"cel": {"expression": has("numa", "== 2")}}]},
    ]
    rules = [taint_rule(f"r{at}", version="v1alpha3", **each) for at, each in enumerate(selectors)]
    return manifests + [each for each in rules if dice.chance(0.6)]


def newer_user(dice, name):
    """A pod for such a cluster, and its claims."""
    if dice.chance(0.15):
        return pod(name, resources={GPU: dice.randint(1, 2)}, namespace=NAMESPACE), []
    constraint = dice.choice(["distinctAttribute", "matchAttribute", None, None, None])
    # Upstream does not give back the counters of a device that a constraint or a taint then rules out.
    sorts = ["whole", "shared", "shared", *(() if constraint else ("part", "part", "span"))]

    def request():
        sort = dice.choice(sorts)
        # Upstream can give one request two shares of one device, and compares values only across requests.
        count = 1 if sort == "shared" or constraint == "distinctAttribute" else dice.choice([1, 1, 2])
        memory = str(dice.randint(1, 8)) if sort in _SIZED and dice.chance(0.8) else None
        return wanting(count, of=sort, memory=memory, tolerations=dice.choice(_TOLERATIONS))

    requests = [[request(), request()] if dice.chance(0.2) else request() for _ in range(dice.randint(1, 2))]
    # Upstream takes equal values of two devices for distinct ones.
    attribute = "serial" if constraint == "distinctAttribute" else "numa"
    constraints = [{constraint: f"{DRIVER}/{attribute}"}] if constraint else []
    wanted = claim(name, *requests, namespace=NAMESPACE, constraints=constraints)
    return user(name, namespace=NAMESPACE), [wanted]


def _slice_of(pool, name, devices, **more):
    return resource_slice(f"{pool}-{name}", devices, pool=pool, count=5, nodeName=pool, **more)


def _marked(dice, plain, sort):
    attributes = device("", sort=sort, serial=plain["name"], numa=dice.randint(0, 2))["attributes"]
    taints = [{"key": "unhealthy", "value": "x", "effect": dice.choice(["NoSchedule", "NoExecute"])}]
    return plain | {"attributes": attributes, "taints": taints if sort in _SIZED and dice.chance(0.2) else []}


def _drawn(dice):
    return {"cores": dice.randint(1, 3), "ram": dice.randint(1, 4)}


def _somewhere(dice, names):
    some = {"key": HOST, "operator": "In", "values": sorted({dice.choice(names), dice.choice(names)})}
    selector = {"nodeSelectorTerms": [{"matchExpressions": [some]}]}
    return dice.choice([{"nodeName": dice.choice(names)}, {"nodeSelector": selector}, {"allNodes": True}])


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
