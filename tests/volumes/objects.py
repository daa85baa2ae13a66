"""Manifests of storage objects, and of the volumes in a pod's spec."""

from berth_cli.sandbox.objects import HOST, ZONE

DRIVER = "disks.example.com"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BOUND = {"pv.kubernetes.io/bind-completed": "yes"}
NO_PROVISIONER = "kubernetes.io/no-provisioner"


def _object(kind, name, metadata=None, **body):
    version = "v1" if kind.startswith("Persistent") else "storage.k8s.io/v1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **body}


def storage_class(name="local", provisioner=NO_PROVISIONER, *, waits=True, zones=(), default=False):
    annotations = {"storageclass.kubernetes.io/is-default-class": "true"} if default else {}
    return _object(
        "StorageClass",
        name,
        {"annotations": annotations},
        provisioner=provisioner,
        volumeBindingMode="WaitForFirstConsumer" if waits else "Immediate",
        allowedTopologies=[{"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]} for zone in zones],
    )


def claim_spec(size="1Gi", of="local", **spec):
    asked = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return asked | ({} if of is None else {"storageClassName": of}) | spec


def claim(name, size="1Gi", of="local", *, bound_to=None, selected=None, metadata=None, **spec):
    annotations = (BOUND if bound_to else {}) | ({SELECTED_NODE: selected} if selected else {})
    spec = claim_spec(size, of, **spec) | ({"volumeName": bound_to} if bound_to else {})
    metadata = {"namespace": "default", "annotations": annotations, **(metadata or {})}
    return _object("PersistentVolumeClaim", name, metadata, spec=spec)


def requiring(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def volume(
    name, size="1Gi", of="local", *, on=None, terms=(), claimed_by=None, source=None, metadata=None, **spec
):
    """`on` names the one node that reaches it. The API server drops the status: see `create`."""
    terms = [requiring(HOST, "In", on)] if on else list(terms)
    spec = {
        "capacity": {"storage": size},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": of,
        **(source or {"csi": {"driver": DRIVER, "volumeHandle": name}}),
        **({"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}} if terms else {}),
        **({"claimRef": {"namespace": "default", "name": claimed_by}} if claimed_by else {}),
        **spec,
    }
    return _object(
        "PersistentVolume",
        name,
        metadata,
        spec=spec,
        status={"phase": "Bound" if claimed_by else "Available"},
    )


def bound(name, *, modes=("ReadWriteOnce",), labels=None, **options):
    """A claim and its volume, both of this name."""
    return [
        claim(name, bound_to=name, accessModes=list(modes)),
        volume(name, claimed_by=name, accessModes=list(modes), metadata={"labels": labels or {}}, **options),
    ]


def csi_driver(name=DRIVER, *, annotations=None, **spec):
    return _object("CSIDriver", name, {"annotations": annotations or {}}, spec=spec)


def csi_node(node, limit, driver=DRIVER):
    allocatable = {} if limit is None else {"allocatable": {"count": limit}}
    return _object("CSINode", node, spec={"drivers": [{"name": driver, "nodeID": node, **allocatable}]})


def capacity(name, size, of="fast", *, on=None, **body):
    topology = {"nodeTopology": {"matchLabels": {HOST: on}}} if on else {}
    metadata = {"namespace": "default"}
    return _object(
        "CSIStorageCapacity", name, metadata, storageClassName=of, capacity=size, **topology, **body
    )


def attachment(volume, node, driver=DRIVER):
    spec = {"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": volume}}
    return _object("VolumeAttachment", f"{volume}-on-{node}", spec=spec)


def mounts(*sources):
    """A pod's `volumes`. Text stands for the claim of that name."""
    return [
        {"name": f"v{index}"}
        | ({"persistentVolumeClaim": {"claimName": each}} if isinstance(each, str) else each)
        for index, each in enumerate(sources)
    ]


def ephemeral(size="1Gi", of="local", **spec):
    return {"ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(size, of, **spec)}}}


def owned_by(pod_name, uid):
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod_name, "uid": uid, "controller": True}
    return {"ownerReferences": [owner]}


def create(cluster, *manifests):
    """Creates them in order, and gives volumes the phase that the PV controller would."""
    for manifest in manifests:
        cluster.create(manifest)
        if manifest["kind"].startswith("Persistent") and "status" in manifest:
            metadata = manifest["metadata"]
            cluster.patch_status(
                manifest["kind"], metadata["name"], manifest["status"], metadata.get("namespace", "default")
            )
