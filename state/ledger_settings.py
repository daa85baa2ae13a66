"""The settings that a ledger is built on. An epoch has one value of each, which all processes go by.

Watchers propose their own, and the newest proposal wins. So in a rolling update the first new replica starts
a new epoch, and the old ones serve its settings too: they stay ready, and nobody fights over the ledger.
"""

import logging
import time

import orjson

from berth.entry_points import installed
from berth.manifests.files import File
from berth.scheduler_config import SchedulerConfig, parse_scheduler_config
from berth.settings import Settings
from state.epochs import fresh_id
from state.store import REPLICA, Store, milliseconds

log = logging.getLogger(__name__)

LEDGER_SETTINGS = (
    # Ingest decides by these what is queued, and how a hold is marked.
    "scheduler_names",
    "own_classes_only",
    "processor_instance",
    "ignored_namespaces",
    "provider",
    "scale_up_gangs",
    "keep_room_for_preemptor",
    # Workers wait for a mark that only a watcher with this setting writes.
    "yield_to_kube_scheduler",
    # Pods are parked by the rules of their profiles, and a name is no use without its profile.
    "scheduler_config",
    # Requests are parked by what their templates tolerate.
    "extended_resource_toleration",
    # Workers must rank nodes alike, and `berth plan` and `berth nodes` take it from the ledger.
    "scarce_resources",
    # These set timers that run for up to days.
    "booking_duration",
    "booking_max_duration",
    "request_expiry",
    "request_retention",
    "node_provision_time",
    # Replicas that kept different Leases would end each other's epochs.
    "lease_namespace",
)
PLACEMENT_SETTINGS = (
    "bin_packing",
    "preempt_bookings",
    "startup_taints",
    "vm_score_empty",
    "vm_score_full",
    "vm_score_peak",
    "vm_score_randomize",
    "vm_watermark",
)
"""They bear on placement, and need no new epoch. A proposal carries them for those who ask Berth."""
_TO_TRY_OUT = ("scheduler_config", "bin_packing", "scarce_resources")


class Proposal:
    """One replica's settings, as it offers them to the ledger."""

    def __init__(self, settings: Settings, doubt: float, replica: str = REPLICA) -> None:
        """`doubt` is for how long a write may still land after it passed the fence."""
        placement = {name: getattr(settings, name) for name in PLACEMENT_SETTINGS}
        self._fields = {
            "replica": replica,
            "settings": orjson.dumps(_values(settings) | _plugins()).decode(),
            "placement": orjson.dumps(placement).decode(),
            "lease_ms": milliseconds(settings.lease_duration),
            "doubt_ms": milliseconds(doubt),
        }
        self._remembered: dict[str, object] = {}
        self._period, self._due_at = settings.lease_duration / 5, 0.0

    def renew(self, store: Store) -> bool:
        """Whether the store's epoch goes on. If not, one with the newest settings has begun."""
        return self._run(store, withdraws=False)

    def renew_if_due(self, store: Store) -> None:
        if time.monotonic() > self._due_at:
            self.renew(store)
            self._due_at = time.monotonic() + self._period

    def withdraw(self, store: Store) -> None:
        self._run(store, withdraws=True)

    def _run(self, store: Store, *, withdraws: bool) -> bool:
        reply = store.run(
            "propose", fresh=fresh_id(), withdraws=withdraws, **self._fields, **self._remembered
        )
        self._remembered = {"since": reply["since"], "last": reply["settings"]}
        return "ended" not in reply


def in_force(store: Store, own: Settings) -> Settings:
    """A process's own settings, with the ledger's values wherever those differ."""
    mine, stored = _values(own), _stored(store)
    others = {name: stored[name] for name in mine if stored.get(name, mine[name]) != mine[name]}
    if not others:
        return own
    shown = ", ".join(f"BERTH_{name.upper()}={_as_variable(value)}" for name, value in others.items())
    log.warning("going by the newest watcher's settings, which differ from this process's: %s", shown)
    return own.model_copy(update={name: _as_setting(name, value) for name, value in others.items()})


def with_running_settings(store: Store, own: Settings) -> Settings:
    """For a command, which is seldom given Berth's settings. It keeps those that its user is trying out."""
    running = _stored(store)
    proposals = [orjson.loads(each) for each in store.redis.hvals(f"{store.prefix}:proposals")]
    if current := [each for each in proposals if orjson.loads(each["settings"]) == running]:
        running |= orjson.loads(max(current, key=lambda each: each["expires"]).get("placement", "{}"))
    tried = {name for name in _TO_TRY_OUT if getattr(own, name)}
    names = (running.keys() & Settings.model_fields.keys()) - tried
    taken = own.model_copy(update={name: _as_setting(name, running[name]) for name in names})
    served = (*taken.scheduler_names, *(own.scheduler_config.profiles if own.scheduler_config else ()))
    return taken.model_copy(update={"scheduler_names": tuple(dict.fromkeys(served))})


def _stored(store: Store) -> dict[str, object]:
    return dict(orjson.loads(store.redis.hget(f"{store.prefix}:epoch", "settings") or "{}"))


def _plugins() -> dict[str, object]:
    """Other plugins need a new epoch too: they refuse other pods, and read other annotations."""
    names = [f"{each.entry.name} {each.package}" for each in installed()]
    return {"plugins": names} if names else {}


def _as_setting(name: str, value: object) -> object:
    if name == "scheduler_config" and isinstance(value, str):
        return parse_scheduler_config(File("the running Berth's BERTH_SCHEDULER_CONFIG", value))
    return tuple(_as_setting("", each) for each in value) if isinstance(value, list) else value


def _values(settings: Settings) -> dict[str, object]:
    """Equal settings give equal JSON, in whatever order names were given and whether 600 was 600.0."""
    values = {}
    for name in LEDGER_SETTINGS:
        value = getattr(settings, name)
        if isinstance(value, tuple):
            value = sorted(set(value))
        elif isinstance(value, SchedulerConfig):
            value = value.text
        values[name] = float(value) if type(value) is int else value
    return values


def _as_variable(value: object) -> str:
    return ",".join(value) if isinstance(value, list) else str(value)
