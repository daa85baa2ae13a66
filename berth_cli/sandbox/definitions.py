"""Installing CustomResourceDefinitions. The sandbox's own are short: the real names, and few rules."""

import time
from pathlib import Path

import yaml

from berth.errors import UserError
from berth_cli.sandbox.client import Client, Manifest, UnknownKind
from berth_cli.sandbox.process import START_SECONDS

OWN_CRDS = Path(__file__).with_name("crds")


def read_crds(folder: Path) -> list[Manifest]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return [yaml.load(file.read_bytes(), loader) for file in sorted(folder.glob("*.yaml"))]


def install_crds(client: Client, folder: Path) -> None:
    """Create those of the folder's CRDs that are missing, and wait until all are served."""
    crds = read_crds(folder)
    client.create_all(crd for crd in crds if not client.find(crd["kind"], crd["metadata"]["name"]))
    deadline = time.monotonic() + START_SECONDS
    for kind in (crd["spec"]["names"]["kind"] for crd in crds):
        while not _is_served(client, kind):
            if time.monotonic() > deadline:
                raise UserError(f"the API server does not serve {kind}; check its CRD in {folder}")
            time.sleep(0.05)


def _is_served(client: Client, kind: str) -> bool:
    try:
        return client.send("GET", client.path(kind, namespace=None))[0] == 200
    except UnknownKind:
        return False
