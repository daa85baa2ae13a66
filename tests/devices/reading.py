"""Short ways to read what became of pods and claims."""

from berth.model.claims import device_takes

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


def grants_of(hold):
    return [grant for take in device_takes(hold.takes) for grant in take.grants]


def chosen(world, asker):
    """The names of the devices that the pod gets, or why it gets none."""
    verdict = world.verdict(asker)
    if isinstance(verdict, str):
        return verdict
    [placement] = world.place(asker)
    return [grant.device for grant in grants_of(placement.hold)]
