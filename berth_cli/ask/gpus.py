"""`berth doctor`'s check that placement avoids stranding the GPUs that a cluster has."""

from berth.kube.api import Api
from berth.kube.listing import list_kinds
from berth.model.kinds import DEVICE_CLASSES, NODES, SLICES
from berth.placement.stranding.report import gpu_names, scarce_resources, stranded
from berth.policy.survey import survey
from berth.settings import Settings
from berth_cli.ask.checks import Finding
from berth_cli.ask.site import running_settings


def check_gpus(api: Api, settings: Settings) -> Finding:
    listing = list_kinds(api, (NODES, DEVICE_CLASSES, SLICES))
    if NODES in listing.forbidden:
        cure = "Ask again as someone who may read that."
        return Finding(level="warn", seen="Not checked: you may not list nodes.", cure=cure)
    settings = running_settings(settings)
    snapshot = survey(listing.readings, settings).snapshot
    scarce = scarce_resources(settings)
    offered = [name for name, nodes in stranded(snapshot, scarce or gpu_names(snapshot)).items() if nodes]
    if absent := [name for name in scarce if name not in offered]:
        cure = "Check its spelling in BERTH_SCARCE_RESOURCES, unless such nodes are yet to come."
        return Finding(level="warn", seen=f"No node has the scarce resource {absent[0]}.", cure=cure)
    if scarce:
        return Finding(level="ok", seen=f"Placement avoids stranding {', '.join(scarce)}.")
    if not offered:
        return Finding(level="ok", seen="No node has any.")
    seen = f"Nodes have {', '.join(offered)}, which spreading pods can leave unusable."
    return Finding(level="warn", seen=seen, cure=f"Set BERTH_SCARCE_RESOURCES={','.join(offered)}.")
