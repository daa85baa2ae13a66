"""Berth's roles, run alone or together. Importing this loads them all, so that forks share the code."""

import logging
import signal
from collections.abc import Callable, Collection
from functools import partial

from berth.entry_points import installed
from berth.errors import UserError
from berth.placement.profile import ignored_fields, load_profiles
from berth.settings import Settings
from state import connection
from state.presence import Presence
from tasks.app import run_worker
from workers import collector, flower, logs, preflight, server, shadow_summary, watcher
from workers.leases import doubt_seconds
from workers.supervisor import Supervisor

log = logging.getLogger(__name__)

ROLES: dict[str, Callable[[Settings], None]] = {
    "watcher": watcher.run,
    "worker": run_worker,
    "server": server.run,
    "flower": flower.run,
}


def check(roles: Collection[str], settings: Settings) -> None:
    """Raise `UserError` for whatever would keep these roles from starting, an unset Redis apart."""
    load_profiles(settings)
    if "server" in roles:
        preflight.check_listener(settings.http_address, settings.http_port, "BERTH_HTTP")
    if "flower" in roles:
        if "server" in roles and settings.flower_port == settings.http_port:
            raise UserError(
                f"BERTH_HTTP_PORT and BERTH_FLOWER_PORT are both {settings.http_port}: change one"
            )
        flower.require_login(settings)
        preflight.check_listener(settings.flower_address, settings.flower_port, "BERTH_FLOWER")
    if set(roles) != {"flower"}:
        preflight.check_api_server(settings)
    if settings.redis_url:
        connection.check(settings.redis_url)


def run_alone(role: str, settings: Settings) -> None:
    if not settings.redis_url:
        raise UserError(
            f"BERTH_REDIS_URL is not set: `berth {role}` needs the Redis that the other roles use"
        )
    check([role], settings)
    signal.signal(signal.SIGINT, lambda *_: signal.raise_signal(signal.SIGTERM))
    logs.configure(settings, role)
    _describe_profiles(settings)
    _run(role, settings)


def run_together(roles: Collection[str], settings: Settings, poll: Callable[[], None] = lambda: None) -> None:
    """Supervise roles that passed `check`, until a stop signal."""
    logs.configure(settings, "up")
    _describe_profiles(settings)
    watcher.propose(settings)
    since_crash = Supervisor({role: partial(_run, role, settings) for role in roles}).run(poll)
    if settings.shadow:
        print(shadow_summary.summary(settings), flush=True)
    # A role that just crashed may have left a write on its way: only the Lease's expiry waits that out.
    if all(seconds > doubt_seconds(settings) for role, seconds in since_crash.items() if role != "flower"):
        watcher.release(settings)


def _describe_profiles(settings: Settings) -> None:
    if installed():
        log.info("plugins: %s", ", ".join(f"{each.entry.name} from {each.package}" for each in installed()))
    if (config := settings.scheduler_config) and (ignored := ignored_fields(config)):
        log.info("%s: ignored, as they mean nothing to Berth: %s", config.path, ", ".join(ignored))


def _run(role: str, settings: Settings) -> None:
    collector.collect_seldom()
    logs.configure(settings, role)
    presence = Presence(settings, role)
    if role != "worker":  # which adds its lanes
        presence.start()
    ROLES[role](settings)
    presence.withdraw()
