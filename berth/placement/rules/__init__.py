"""The filter rules, one to a module, in kube-scheduler's order: a node reports the first that it fails."""

from berth.placement.devices.negotiation.rule import NegotiatedDevices
from berth.placement.rule import Rule
from berth.placement.rules.cordon import Cordon
from berth.placement.rules.devices import Devices
from berth.placement.rules.host_ports import HostPorts
from berth.placement.rules.node_affinity import NodeAffinity
from berth.placement.rules.pinned import Pinned
from berth.placement.rules.pod_affinity import PodAffinity
from berth.placement.rules.pod_anti_affinity import OthersAntiAffinity, PodAntiAffinity
from berth.placement.rules.resources import Resources
from berth.placement.rules.taints import Taints
from berth.placement.rules.topology_spread import TopologySpread
from berth.placement.rules.understood import Understood
from berth.placement.rules.volume_binding import VolumeBinding
from berth.placement.rules.volume_limits import VolumeLimits
from berth.placement.rules.volume_restrictions import VolumeRestrictions
from berth.placement.rules.volume_zone import VolumeZone

RULES: tuple[Rule, ...] = (
    Understood(),
    Pinned(),
    Cordon(),
    Taints(),
    NodeAffinity(),
    HostPorts(),
    Resources(),
    VolumeRestrictions(),
    VolumeLimits(),
    VolumeBinding(),
    VolumeZone(),
    TopologySpread(),
    PodAffinity(),
    PodAntiAffinity(),
    OthersAntiAffinity(),
    Devices(),
    NegotiatedDevices(),
)
