import pytest

from berth_cli.sandbox.control_plane import Sandbox
from berth_cli.sandbox.objects import node, pod
from tests.devices.objects import user
from tests.support.rig import Rig
from tests.support.waiting import eventually


@pytest.mark.cluster
def test_on_a_cluster_that_serves_neither_form_a_pod_with_claims_is_told_so():
    flags = ["--runtime-config=resource.k8s.io/v1=false,resource.k8s.io/v1beta1=true"]  # as 1.32 and 1.33 do
    with Sandbox(flags=flags, crds=None) as sandbox:
        client, berth = sandbox.client, Rig(sandbox.kubeconfig, sandbox.redis_url)
        client.create_all([node("a"), user("gpu"), pod("plain")])
        try:
            berth.start()
            eventually(lambda: client.get("Pod", "plain")["spec"]["nodeName"])
            [condition] = eventually(lambda: client.get("Pod", "gpu")["status"]["conditions"])
        finally:
            berth.stop()

    assert "serves ResourceClaims in no version that Berth supports" in condition["message"]
