"""Renders the chart with the real Helm."""

import subprocess

import yaml

from berth_cli.sandbox import programs
from tests.support.processes import ROOT

CHART = ROOT / "deploy/helm/berth"
IMAGE = {"image": {"repository": "registry.example/berth"}}
MUTATING_POLICIES = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)
"""The flags that kube-apiserver 1.34 needs for them."""


class Unrenderable(Exception):
    pass


def helm(command, *arguments, **values):
    given = [] if command in ("uninstall", "rollback") else ["--values", "-"]
    done = subprocess.run(
        [programs.install("kubernetes-helm") / "helm", command, *arguments, *given],
        input=yaml.safe_dump(IMAGE | values),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise Unrenderable(done.stderr + done.stdout)
    return done.stdout


def render(*arguments, namespace="berth", chart=CHART, **values):
    text = helm("template", "berth", chart, "--namespace", namespace, *arguments, **values)
    return [each for each in yaml.safe_load_all(text) if each]


def one(manifests, kind, name=None):
    (found,) = (
        each for each in manifests if each["kind"] == kind and name in (None, each["metadata"]["name"])
    )
    return found


def pod_spec(manifests, name="berth"):
    return one(manifests, "Deployment", name)["spec"]["template"]["spec"]


def settings_in(manifests):
    """The variables of Berth's container that hold plain values, by the names of their settings."""
    variables = pod_spec(manifests)["containers"][0]["env"]
    return {
        each["name"].removeprefix("BERTH_").lower(): each["value"] for each in variables if each.get("value")
    }


def as_service_account(cluster, manifests, directory):
    """Creates the chart's account and roles, and gives a kubeconfig for them."""
    account = one(manifests, "ServiceAccount")["metadata"]
    cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": account["namespace"]}})
    for each in manifests:
        if each["kind"] == "ServiceAccount" or "Role" in each["kind"]:
            cluster.create(each)
    token = cluster.token_for(account["name"], account["namespace"])
    return cluster.sandbox.write_kubeconfig(directory / "account.kubeconfig", token=token)
