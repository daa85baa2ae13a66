"""Reads what an order rests on that Berth does not watch: the node groups and the DaemonSets."""

import logging

from berth.kube.api import ApiError
from berth.kube.providers import provider_for
from berth.kube.providers.provider import DAEMON_SETS, list_all
from berth.policy.scale_up.daemons import daemon_templates
from berth.policy.scale_up.ordering import NodeGroups
from state.node_groups import save_node_groups
from tasks.runtime import Runtime

log = logging.getLogger(__name__)


def read_node_groups(runtime: Runtime, now: float) -> None:
    """Stores them in Redis, or why they cannot be read."""
    groups, daemon_sets, problem = None, {}, ""
    try:
        provider = provider_for(runtime.settings, runtime.api, now)
        groups, problem = provider.groups(), provider.problem()
    except ApiError as error:
        problem = f"the node groups cannot be read: {error}"
    try:
        daemon_sets = daemon_templates(list_all(runtime.api, DAEMON_SETS))
    except ApiError as error:
        log.warning("new nodes are booked with no room left for DaemonSets: %s", error)
        problem = f"the DaemonSets cannot be read: {error}" if groups else problem
    found = NodeGroups(
        groups=None if groups is None else tuple(groups), daemon_sets=daemon_sets, problem=problem
    )
    save_node_groups(runtime.store, found, now)
