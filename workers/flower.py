"""Flower and the cluster page, for looking only. Beyond loopback they ask for a password."""

import ipaddress
import logging
import os
import secrets
import signal
from functools import partial
from pathlib import Path

from flower.app import Flower
from flower.options import options
from flower.urls import settings as web_settings

from berth.errors import UserError
from berth.settings import Settings
from tasks.app import make_app
from workers.cluster.address import ROOT
from workers.cluster.routes import add_page
from workers.flower_events import capture_events
from workers.preflight import listening_host

log = logging.getLogger(__name__)

USER = "berth"
_TASKS_KEPT = 5000
_WORKERS_KEPT = 500
_OFFLINE_WORKERS_KEPT_SECONDS = 600


def run(settings: Settings) -> None:
    """Serve until SIGTERM."""
    login = require_login(settings)
    options.address = listening_host(settings.flower_address)
    options.port = settings.flower_port
    options.basic_auth = [login] if login else []
    options.read_only = True
    options.enable_events = False  # the workers send them unasked
    options.max_tasks = _TASKS_KEPT
    options.max_workers = _WORKERS_KEPT
    options.purge_offline_workers = _OFFLINE_WORKERS_KEPT_SECONDS
    options.tasks_columns = "name,state,result,exception,received,runtime,worker"
    logging.getLogger("flower.inspector").setLevel(logging.ERROR)  # it warns if it starts before the workers
    flower = Flower(capp=make_app(settings), options=options, **web_settings)
    flower.events.run = partial(capture_events, flower.capp, flower.events.on_event)
    add_page(flower, settings)
    flower.start_http_server()
    flower.io_loop.asyncio_loop.add_signal_handler(signal.SIGTERM, flower.stop)
    log.info("Flower is at %s", address(settings))
    log.info("the cluster page is at %s%s", address(settings), ROOT)
    flower.start()


def address(settings: Settings) -> str:
    host = settings.flower_address
    return f"http://{f'[{host}]' if ':' in host else host}:{settings.flower_port}"


def require_login(settings: Settings) -> str | None:
    """Flower's `user:password`. Only on loopback may there be none."""
    if settings.flower_auth:
        user, _, password = settings.flower_auth.partition(":")
        if not (user and password and settings.flower_auth.isascii()):
            raise UserError("BERTH_FLOWER_AUTH is not valid: give it as user:password, in ASCII")
        return settings.flower_auth
    if settings.flower_password_file:
        return f"{USER}:{_password(settings.flower_password_file)}"
    if not _is_loopback(settings.flower_address):
        raise UserError(
            f"BERTH_FLOWER_ADDRESS={settings.flower_address} would open Flower to the network: "
            "set BERTH_FLOWER_AUTH or BERTH_FLOWER_PASSWORD_FILE too"
        )
    return None


def _password(path: Path) -> str:
    try:
        if not path.exists():
            _generate_password(path)
        password = path.read_bytes().strip()
    except OSError as error:
        raise UserError(
            f"BERTH_FLOWER_PASSWORD_FILE={path} cannot be used: {error.strerror}; name a writable file"
        ) from None
    if not (password and password.isascii()):
        raise UserError(
            f"BERTH_FLOWER_PASSWORD_FILE={path} holds no ASCII password: delete it to get a new one"
        )
    return password.decode()


def _generate_password(path: Path) -> None:
    password = secrets.token_urlsafe(18)
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(password + "\n")
    # Not logged: no log level may hide it.
    print(f"Flower's user is {USER} and its password is {password} (kept in {path})", flush=True)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
