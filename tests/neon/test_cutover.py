"""The overlay in deploy/neon, rendered by Helm."""

from berth.model.pod import Pod
from berth.settings import Settings
from state.vms import is_rival
from tests.deploy.helm import one, pod_spec, render, settings_in
from tests.support.processes import ROOT
from tests.support.world import stored

NAME = "autoscale-scheduler"


def test_agents_find_berth_on_their_port_and_nobody_else_reaches_it():
    manifests = render("--values", ROOT / "deploy/neon/values.yaml", namespace="kube-system")
    templates = [each["spec"]["template"] for each in manifests if "template" in each.get("spec", ())]
    (found,) = [each for each in templates if each["metadata"]["labels"].get("name") == NAME]
    assert found["spec"] == pod_spec(manifests)

    given = settings_in(manifests)
    mounts = [each["mountPath"] for each in found["spec"]["containers"][0]["volumeMounts"]]
    assert given.pop("neon_config").rpartition("/")[0] in mounts
    settings = Settings(**given)
    assert (settings.scheduler_names, settings.http_port) == ((NAME,), 10299)
    assert settings.http_address in ("0.0.0.0", "::")

    found["metadata"] |= {"name": "berth", "namespace": "kube-system"}
    assert not is_rival(settings, Pod.cut(stored(found)))

    policy = one(manifests, "NetworkPolicy")["spec"]
    assert policy["podSelector"]["matchLabels"].items() <= found["metadata"]["labels"].items()
    peers = [peer for rule in policy["ingress"] if rule["ports"][0]["port"] == 10299 for peer in rule["from"]]
    assert [peer["podSelector"] for peer in peers] == [{"matchLabels": {"name": "autoscaler-agent"}}]
