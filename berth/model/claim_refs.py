"""The ResourceClaims that a pod names."""

from berth.model.base import Part, Raw, qualified


class ClaimRef(Part):
    name: str
    """The pod's own name for the claim."""
    claim: str = ""
    """The ResourceClaim's name. For a template, empty until the pod's status gives it."""
    template: str = ""
    owner: str = ""
    """The UID of the pod that a template's claim must belong to."""
    negotiated: bool = False
    """Written as before Kubernetes 1.31, where a driver allocates."""

    @property
    def is_simulated(self) -> bool:
        """The pod only stands for pods to come, so no claim will be made for it."""
        return bool(self.template) and not self.owner

    def key(self, namespace: str) -> str:
        return qualified(namespace, self.claim)


def cut_claim_refs(pod: Raw) -> list[Raw]:
    entries = pod["spec"].get("resourceClaims")
    if not entries:
        return []
    metadata, status = pod["metadata"], pod.get("status") or {}
    stored = metadata.get("uid", "") if metadata.get("resourceVersion") else ""
    made = {each["name"]: each.get("resourceClaimName") for each in status.get("resourceClaimStatuses") or ()}
    refs = []
    for entry in entries:
        name, source = entry["name"], entry.get("source") or entry
        ref = {"name": name, "negotiated": "source" in entry, "claim": source.get("resourceClaimName")}
        if template := source.get("resourceClaimTemplateName"):
            if name in made and not made[name]:  # the controller found that the pod needs none
                continue
            ref |= {"template": template, "owner": stored, "claim": made.get(name)}
        refs.append({field: value for field, value in ref.items() if value})
    return refs
