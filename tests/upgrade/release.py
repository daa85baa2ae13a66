"""The last release, and what `record.py` has noted of it."""

import json
from pathlib import Path

COMMIT = "30e0e1f"
RECORD = Path(__file__).with_name("last_release.json")


def recorded(part):
    return json.loads(RECORD.read_text())[part]


def with_its_roles(cluster, directory):
    """A kubeconfig for an account that has only the rights which that release asked for."""
    rbac, name = "rbac.authorization.k8s.io", {"name": "berth", "namespace": "kube-system"}
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": name})
    for kind, rules in recorded("roles").items():
        role = {"apiVersion": f"{rbac}/v1", "metadata": name if kind == "Role" else {"name": "berth"}}
        cluster.create(role | {"kind": kind, "rules": rules})
        binding = {
            "roleRef": {"apiGroup": rbac, "kind": kind, "name": "berth"},
            "subjects": [name | {"kind": "ServiceAccount"}],
        }
        cluster.create(role | {"kind": f"{kind}Binding", **binding})
    token = cluster.token_for("berth", "kube-system")
    return cluster.sandbox.write_kubeconfig(directory / "old-roles.kubeconfig", token=token)
