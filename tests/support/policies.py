"""Admission policies that make the API server refuse writes."""

from tests.support.waiting import eventually


def forbid(cluster, probe, resource, group="", condition="false", operation="*"):
    """Has the API server refuse these writes, and returns once `probe`, a dry run of one, is refused."""
    api = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "forbid"}}
    rule = {"apiGroups": [group], "apiVersions": ["*"], "operations": [operation], "resources": [resource]}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": condition, "message": "not today"}],
    }
    cluster.create(api | {"kind": "ValidatingAdmissionPolicy", "spec": policy})
    binding = {"policyName": "forbid", "validationActions": ["Deny"]}
    cluster.create(api | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})
    eventually(lambda: b"not today" in cluster.send(*probe)[1])


def allow(cluster, probe):
    cluster.delete("ValidatingAdmissionPolicyBinding", "forbid")
    eventually(lambda: b"not today" not in cluster.send(*probe)[1])
