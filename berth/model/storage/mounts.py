"""The volumes in a pod's spec that bear on where it may go."""

from collections.abc import Iterator

from berth.model.base import Part, Raw
from berth.model.storage.attachable import Attachable, migrated
from berth.model.storage.claim import Claim

_HARMLESS = frozenset(("name", "configMap", "emptyDir", "projected", "secret"))


class ClaimMount(Part):
    name: str
    owner: str = ""
    """For a generic ephemeral volume, the pod's UID: the claim must have been made for it."""
    template: Claim | None = None
    """For a generic ephemeral volume of a pod that does not exist yet: the claim that it would get."""

    @property
    def ephemeral(self) -> bool:
        return bool(self.owner or self.template)


class Disk(Part):
    """An inline disk that two pods on a node can share only if both just read it."""

    id: str
    read_only: bool = False


class Mounts(Part):
    claims: tuple[ClaimMount, ...] = ()
    disks: tuple[Disk, ...] = ()
    attachables: tuple[Attachable, ...] = ()
    """The inline disks that count against a CSI driver's limit."""


def cut_mounts(metadata: Raw, spec: Raw) -> Raw:
    """`Mounts` as JSON, which is empty for most pods."""
    volumes = [each for each in spec.get("volumes") or () if not each.keys() <= _HARMLESS]
    if not volumes:
        return {}
    claims = {claim["name"]: claim for each in volumes if (claim := _claim(metadata, each))}
    parts = {
        "claims": list(claims.values()),
        "disks": [disk for each in volumes for disk in _disks(each)],
        "attachables": [list(found) for each in volumes if (found := migrated(each))],
    }
    return {name: part for name, part in parts.items() if part}


def _claim(metadata: Raw, volume: Raw) -> Raw | None:
    if source := volume.get("persistentVolumeClaim"):
        return {"name": source["claimName"]}
    if not (source := volume.get("ephemeral")):
        return None
    if metadata.get("uid") and metadata.get("resourceVersion"):  # only a stored pod has both
        return {"name": f"{metadata['name']}-{volume['name']}", "owner": metadata["uid"]}
    template = Claim.cut(source["volumeClaimTemplate"]).model_dump(mode="json", exclude_defaults=True)
    # No real claim has a colon in its name.
    return {"name": f"template:{volume['name']}", "template": template}


def _disks(volume: Raw) -> Iterator[Raw]:
    if source := volume.get("awsElasticBlockStore"):
        yield {"id": f"ebs {source['volumeID']}"}
    elif source := volume.get("gcePersistentDisk"):
        yield {"id": f"pd {source['pdName']}", "readOnly": bool(source.get("readOnly"))}
    elif source := volume.get("iscsi"):
        yield {"id": f"iscsi {source['iqn']}", "readOnly": bool(source.get("readOnly"))}
    elif source := volume.get("rbd"):
        image = f"{source.get('pool') or 'rbd'}/{source['image']}"
        for monitor in source["monitors"]:
            yield {"id": f"rbd {monitor} {image}", "readOnly": bool(source.get("readOnly"))}
