"""`berth doctor`'s checks for other schedulers: under Berth's name, and on Berth's nodes."""

import time
from contextlib import suppress
from functools import cached_property

from berth.errors import UserError
from berth.kube.api import Api, ApiError, Json
from berth.kube.kube_scheduler import TITLE, read_leadership
from berth.kube.watch import list_objects
from berth.model.kinds import NODES, PODS
from berth.model.node import Node
from berth.policy.requests.status import is_fenced
from berth.scheduler_config import DEFAULT_SCHEDULER
from berth.settings import Settings
from berth.text import counted
from berth_cli.ask.checks import Finding
from berth_cli.ask.site import ledger_of
from state.ledger_settings import with_running_settings

_RENEWAL_SECONDS = 2.5  # kube-scheduler renews every 2 s
_MOST_NAMED = 3


class Schedulers:
    def __init__(self, api: Api, settings: Settings) -> None:
        self._api = api
        self._settings = settings

    def check_name(self) -> Finding:
        if DEFAULT_SCHEDULER not in self._names or self._settings.shadow:
            return Finding(level="ok", seen=f"Berth leaves {DEFAULT_SCHEDULER} to kube-scheduler.")
        if not self._leader:
            return Finding(level="ok", seen=f"Berth serves {DEFAULT_SCHEDULER}, and nobody renews {TITLE}.")
        seen = f"Berth is set to serve {DEFAULT_SCHEDULER}, and kube-scheduler ({self._leader}) holds {TITLE}"
        cure = "Stop kube-scheduler, or take that name from Berth: see docs/switching.md."
        if self._settings.yield_to_kube_scheduler:
            return Finding(level="fail", seen=f"{seen}. Berth binds no pod of that name.", cure=cure)
        seen += ". BERTH_YIELD_TO_KUBE_SCHEDULER is off, so both may hand out the same room."
        return Finding(level="warn", seen=seen, cure=cure)

    def check_nodes(self) -> Finding:
        if self._settings.shadow:
            return Finding(level="ok", seen="In shadow mode Berth places nothing.")
        nodes = [Node.cut(raw) for raw in list_objects(self._api, NODES.resource)]
        users: dict[str, set[str]] = {node.name: set() for node in nodes if not is_fenced(node)}
        for raw in list_objects(self._api, PODS.resource, PODS.field_selector):
            if raw["spec"].get("nodeName") in users and not _belongs_to_its_node(raw):
                users[raw["spec"]["nodeName"]].add(raw["spec"].get("schedulerName") or DEFAULT_SCHEDULER)
        # A live kube-scheduler may use any node that is not fenced. So may Berth, if it has no pool.
        everywhere = {DEFAULT_SCHEDULER} if self._is_led() else set()
        ours, has_pool = self._names - everywhere, len(users) < len(nodes)
        shared = {
            name: others
            for name, schedulers in sorted(users.items())
            if (schedulers & ours or (ours and not has_pool)) and (others := schedulers - ours | everywhere)
        }
        if not shared:
            return Finding(level="ok", seen="No other scheduler is seen to share a node with Berth.")
        named = ", ".join(list(shared)[:_MOST_NAMED]) + (", ..." if len(shared) > _MOST_NAMED else "")
        seen = (
            f"Berth shares {counted(len(shared), 'node')} ({named}) with "
            f"{', '.join(sorted(set().union(*shared.values())))}. Two schedulers can hand out the same room."
        )
        cure = "Give Berth a fenced pool, and keep its pods there: see docs/switching.md."
        return Finding(level="warn", seen=seen, cure=cure)

    @cached_property
    def _names(self) -> set[str]:
        """The running Berth's, unless the user has given others to try."""
        settings = self._settings
        if "scheduler_names" not in settings.model_fields_set:
            with suppress(UserError), ledger_of(settings) as store:  # Redis has a check of its own
                settings = with_running_settings(store, settings) if store else settings
        return set(settings.scheduler_names)

    @cached_property
    def _leader(self) -> str:
        """Who holds kube-scheduler's Lease, unless it has lapsed."""
        lease = read_leadership(self._api)
        if not (lease and lease.holder):
            return ""
        if time.time() < lease.renewed + lease.duration:
            return lease.holder
        time.sleep(_RENEWAL_SECONDS)  # its clock may only be behind
        later = read_leadership(self._api)
        return later.holder if later and later != lease else ""

    def _is_led(self) -> bool:
        """Without the right to ask, kube-scheduler still shows by its pods."""
        try:
            return bool(self._leader)
        except ApiError as error:
            if error.status != 403:
                raise
            return False


def _belongs_to_its_node(pod: Json) -> bool:
    """DaemonSets' pods and mirror pods are on every node, whoever schedules the rest."""
    owners = pod["metadata"].get("ownerReferences") or ()
    return any(each["kind"] in ("DaemonSet", "Node") for each in owners)
