"""Adds the page to Flower: its routes, behind Flower's login, and a link in Flower's bar."""

from pathlib import Path
from typing import Any

from flower.views import BaseHandler
from tornado.template import DictLoader
from tornado.web import Application, HTTPError, StaticFileHandler, authenticated

from berth.errors import UserError
from berth.settings import Settings
from berth.text import one_line
from workers.cluster.address import ROOT, read_address
from workers.cluster.answers import Answers
from workers.cluster.rendering import STATIC, Renderer

_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self'; form-action 'self'; "
    "style-src 'self'; style-src-attr 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'"
)
_LINK = f'<li class="nav-item"><a class="nav-link" href="{ROOT}">Cluster</a></li>'


class _BehindLogin(BaseHandler):  # type: ignore[misc]
    @authenticated
    def prepare(self) -> None:
        """Runs before any method."""


class _Static(_BehindLogin, StaticFileHandler):
    pass


class _Page(_BehindLogin):
    def initialize(self, answers: Answers) -> None:
        self._answers = answers

    async def get(self, view: str | None, target: str | None) -> None:
        query = {name: self.get_query_argument(name) for name in self.request.query_arguments}
        try:
            address = read_address(view or "room", target or "", query)
        except UserError as error:
            raise HTTPError(400, "%s", one_line(str(error))) from None  # Flower sends it as plain text
        is_refresh = "Berth-Refresh" in self.request.headers
        answer = await self._answers.get(address, is_refresh=is_refresh)
        self.set_status(200 if is_refresh else answer.status)  # or an open page would log every two seconds
        self.set_header("Content-Security-Policy", _POLICY)
        self.set_header("Cache-Control", "private, no-cache")
        self.write(answer.html)


def add_page(flower: Application, settings: Settings) -> None:
    routes: list[Any] = [
        (rf"{ROOT}/static/(.+)", _Static, {"path": STATIC}),
        (rf"{ROOT}(?:/([^/]*)(?:/(.*))?)?", _Page, {"answers": Answers(Renderer(settings).answer)}),
    ]
    flower.add_handlers(r".*", routes)
    own = {
        path.name: path.read_text("utf-8") for path in Path(flower.settings["template_path"]).glob("*.html")
    }
    own["navbar.html"] = own["navbar.html"].replace("</ul>", f"{_LINK}</ul>", 1)
    flower.settings["template_loader"] = DictLoader(own)
