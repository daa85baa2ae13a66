"""Manifests of `resource.k8s.io/v1`."""

from berth_cli.sandbox.objects import pod

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"
GPU = "example.com/gpu"
GATES = (
    "--feature-gates=DRAConsumableCapacity=true,DRADeviceBindingConditions=true,DRADeviceTaints=true,"
    "DRAExtendedResource=true,DRAPartitionableDevices=true"
)


def device(name, memory=None, **attributes):
    typed = {bool: "bool", int: "int", str: "string"}
    return {
        "name": name,
        "attributes": {
            key: value if isinstance(value, dict) else {typed[type(value)]: value}
            for key, value in attributes.items()
        },
        "capacity": {"memory": {"value": memory}} if memory else {},
    }


def shared(name, memory="1000", policy=None, **attributes):
    """A device that several claims may share."""
    capacity = {"memory": {"value": memory, **({"requestPolicy": policy} if policy else {})}}
    return device(name, **attributes) | {"allowMultipleAllocations": True, "capacity": capacity}


def counters(name, **values):
    """A counter set for a slice's `sharedCounters`."""
    return {"name": name, "counters": {key: {"value": str(value)} for key, value in values.items()}}


def partition(whole, of, **values):
    """The device, consuming counters of the set `of`."""
    return whole | {"consumesCounters": [{"counterSet": of, "counters": counters(of, **values)["counters"]}]}


def taint_rule(name, effect="NoSchedule", version="v1", **selector):
    spec = {"deviceSelector": selector, "taint": {"key": "unhealthy", "effect": effect}}
    head = {"apiVersion": f"resource.k8s.io/{version}", "kind": "DeviceTaintRule"}
    return head | {"metadata": {"name": name}, "spec": spec}


def resource_slice(name, devices, *, pool=None, generation=1, count=1, driver=DRIVER, sets=(), **where):
    """By default on the node of the same name. A number stands for that many plain devices."""
    if isinstance(devices, int):
        devices = [device(f"gpu-{index}") for index in range(devices)]
    pool = {"name": pool or name, "generation": generation, "resourceSliceCount": count}
    spec = {"driver": driver, "pool": pool, "devices": devices, **(where or {"nodeName": name})}
    if sets:
        spec["sharedCounters"] = list(sets)
    return {"apiVersion": API, "kind": "ResourceSlice", "metadata": {"name": name}, "spec": spec}


def device_class(name="gpu", *selectors, **spec):
    selectors = selectors or [f'device.driver == "{DRIVER}"']
    spec = {"selectors": _cel(selectors), **spec}
    return {"apiVersion": API, "kind": "DeviceClass", "metadata": {"name": name}, "spec": spec}


def wanting(count=1, *selectors, of="gpu", memory=None, **fields):
    """The body of a request or subrequest. `count` may be "All"."""
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    if memory is not None:
        fields["capacity"] = {"requests": {"memory": memory}}
    return {"deviceClassName": of, "selectors": _cel(selectors), **amount, **fields}


def claim(name, *requests, namespace="default", owner=None, **devices):
    """Requests are named r0, r1 and so on. A list of them is `firstAvailable`, named s0, s1 and so on."""
    named = [
        {"name": f"r{index}", "firstAvailable": [{"name": f"s{at}", **sub} for at, sub in enumerate(each)]}
        if isinstance(each, list)
        else {"name": f"r{index}", "exactly": each}
        for index, each in enumerate(requests or [wanting()])
    ]
    metadata = {"name": name, "namespace": namespace}
    if owner:
        reference = {key: owner["metadata"][key] for key in ("name", "uid")}
        metadata["ownerReferences"] = [{"apiVersion": "v1", "kind": "Pod", "controller": True, **reference}]
    spec = {"devices": {"requests": named, **devices}}
    return {"apiVersion": API, "kind": "ResourceClaim", "metadata": metadata, "spec": spec}


def claim_template(name, *requests, **devices):
    model = claim(name, *requests, **devices)
    return model | {"kind": "ResourceClaimTemplate", "spec": {"spec": model["spec"]}}


def allocation(pool, *devices, node=None):
    results = [{"request": "r0", "driver": DRIVER, "pool": pool, "device": each} for each in devices]
    name = {"key": "metadata.name", "operator": "In", "values": [node or pool]}
    return {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [{"matchFields": [name]}]}}


def user(name, *claims, **options):
    """A pod with claims, by default the one of its own name."""
    refs = [{"name": f"c{at}", "resourceClaimName": each} for at, each in enumerate(claims or [name])]
    return pod(name, resourceClaims=refs, **options)


def from_template(template):
    return {"resourceClaims": [{"name": "c0", "resourceClaimTemplateName": template}]}


def has(name, comparison):
    return f'device.attributes["{DRIVER}"].{name} {comparison}'


def _cel(expressions):
    return [{"cel": {"expression": each}} for each in expressions]
