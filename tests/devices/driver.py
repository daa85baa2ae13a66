"""A driver for claims of `resource.k8s.io/v1alpha2`, and their manifests."""

from berth_cli.sandbox.objects import pod

API = "resource.k8s.io/v1alpha2"
FLAGS = ["--feature-gates=DynamicResourceAllocation=true", f"--runtime-config={API}=true"]
CONTEXT = "PodSchedulingContext"


def resource_class(name="gpu", **fields):
    metadata = {"name": name}
    return {
        "apiVersion": API,
        "kind": "ResourceClass",
        "metadata": metadata,
        "driverName": "gpu.example.com",
        **fields,
    }


def claim(name, **spec):
    spec = {"resourceClassName": "gpu", **spec}
    return {"apiVersion": API, "kind": "ResourceClaim", "metadata": {"name": name}, "spec": spec}


def user(name, *claims, **options):
    """A pod with claims, by default the one of its own name. Its names for them are theirs."""
    refs = [{"name": each, "source": {"resourceClaimName": each}} for each in claims or [name]]
    return pod(name, resourceClaims=refs, **options)


def only(node):
    return {
        "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]
    }


class Driver:
    """It acts only when told to, so that a test decides what comes between what."""

    def __init__(self, cluster):
        self._cluster = cluster

    def spec(self, pod):
        return (self._cluster.find(CONTEXT, pod) or {}).get("spec", {})

    def answer(self, pod, **unsuitable):
        """Gives each named claim's unsuitable nodes. Returns the status as stored."""
        claims = [{"name": name, "unsuitableNodes": nodes} for name, nodes in unsuitable.items()]
        return self._cluster.patch_status(CONTEXT, pod, {"resourceClaims": claims})["status"]

    def allocate(self, claim, node, **fields):
        allocation = {"availableOnNodes": only(node), **fields}
        self._cluster.patch_status(
            "ResourceClaim", claim, {"driverName": "gpu.example.com", "allocation": allocation}
        )

    def deallocate(self, claim):
        cleared = {"driverName": None, "allocation": None, "deallocationRequested": None}
        self._cluster.patch_status("ResourceClaim", claim, cleared)
