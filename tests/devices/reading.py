"""Short ways to read what became of pods and claims."""

NO_DEVICES = "cannot allocate all claims"


def refusal(cluster, name):
    return cluster.condition("Pod", name, "PodScheduled").get("message", "")


def allocations(cluster):
    """Each allocated claim's devices, as pool/name."""
    return {
        each["metadata"]["name"]: [
            f"{result['pool']}/{result['device']}" for result in found["devices"]["results"]
        ]
        for each in cluster.list("ResourceClaim")
        if (found := each["status"].get("allocation"))
    }
