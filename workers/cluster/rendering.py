"""Turns an address into HTML. The templates escape all text, and a policy forbids any script but our own."""

import time
from pathlib import Path

from tornado.template import Loader
from tornado.web import StaticFileHandler

from berth.errors import UserError
from berth.settings import Settings
from state.health import Health, read_health
from workers.cluster import formats, views
from workers.cluster.address import ROOT, Address, address_of
from workers.cluster.answers import Answer
from workers.cluster.follower import Copy, Follower
from workers.cluster.views import Shown

STATIC = str(Path(__file__).with_name("static"))
_NO_LEDGER = "Redis has no ledger: no Berth has started on it yet, or it was emptied."


class Renderer:
    def __init__(self, settings: Settings) -> None:
        self._follower = Follower(settings)
        names = {"Address": Address, "address_of": address_of, "static": _static, "formats": formats}
        self._templates = Loader(
            str(Path(__file__).with_name("templates")), namespace=names, whitespace="oneline"
        )

    def answer(self, address: Address) -> Answer:
        began, following = time.thread_time(), 0.0
        try:
            with self._follower.reading() as copy:
                if copy is None:
                    shown, notice = views.nothing(503), _NO_LEDGER
                else:
                    copy.following_seconds = 0
                    shown, notice = _show(copy, address)
                    following = copy.following_seconds
        except UserError as error:
            shown, notice = views.nothing(503), f"Redis is away, or its ledger is of no use here: {error}."
        template = self._templates.load(f"{shown.template}.html")
        html = template.generate(
            here=address, notice=notice, code=shown.status, now=time.time(), **shown.values
        )
        return Answer(shown.status, html, time.thread_time() - began - following)


def _show(copy: Copy, address: Address) -> tuple[Shown, str]:
    """The view, and what the reader must know of it."""
    if view := views.ALSO_IN_A_REBUILD.get(address.view):
        return view(copy, address), ""
    if (view := views.VIEWS.get(address.view)) is None:
        return views.nothing(404), "There is no such page."
    health = read_health(copy.store)
    if not health.gate_open:
        doing = "is rebuilding its ledger" if health.rebuilding else "is not ready"
        cause = f" It is {health.problems[0]}." if health.problems and not health.ready else ""
        return views.nothing(503), f"Berth {doing}, so it has no figures.{cause}"
    return view(copy, address), _caution(health)


def _caution(health: Health) -> str:
    if not health.replicas:
        return "No Berth is running. These are the figures that it left."
    if not health.ready:
        return f"Berth is {health.problems[0]}. These figures may be out of date."
    return (
        "Berth is in shadow mode: it places nothing, so it has no line of its own." if health.shadow else ""
    )


def _static(name: str) -> str:
    """With a hash of the file, so that a browser keeps it until an upgrade."""
    return StaticFileHandler.make_static_url(
        {"static_path": STATIC, "static_url_prefix": f"{ROOT}/static/"}, name
    )
