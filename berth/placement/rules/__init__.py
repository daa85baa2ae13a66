"""The filter rules, in kube-scheduler's order: a node reports the first that it fails."""

from berth.placement.rule import Rule
from berth.placement.rules.devices import Devices, NegotiatedDevices
from berth.placement.rules.gangs import GangTopology
from berth.placement.rules.host_ports import HostPorts
from berth.placement.rules.node import (
    Cordon,
    DeclaredFeatures,
    NodeAffinity,
    Pinned,
    Resources,
    Taints,
    Understood,
)
from berth.placement.rules.peers import OthersAntiAffinity, PodAffinity, PodAntiAffinity, TopologySpread
from berth.placement.rules.volumes import VolumeBinding, VolumeLimits, VolumeRestrictions, VolumeZone

RULES: tuple[Rule, ...] = (
    Understood(),
    Pinned(),
    GangTopology(),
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
    DeclaredFeatures(),
)
