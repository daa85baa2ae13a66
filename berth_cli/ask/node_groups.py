"""`berth doctor`'s check of what scale-up may resize."""

import time

from berth.kube.api import Api
from berth.kube.providers.cluster_api import ClusterApi
from berth.settings import Settings
from berth.text import counted
from berth_cli.ask.checks import Finding


def check_node_groups(api: Api, settings: Settings) -> Finding:
    provider = ClusterApi(settings, api, time.time())
    if problem := provider.problem():
        cure = "Set BERTH_CLUSTER_NAME to the Cluster whose nodes join this one, as NAME or NAMESPACE/NAME."
        return Finding(level="fail", seen=f"Berth orders no nodes: {problem}.", cure=cure)
    if groups := provider.groups():
        return Finding(level="ok", seen=f"Berth may resize {counted(len(groups), 'node group')}.")
    cure = "Give one of its MachineDeployments Cluster Autoscaler's max-size annotation."
    return Finding(level="warn", seen="This cluster has no node group that Berth may resize.", cure=cure)
