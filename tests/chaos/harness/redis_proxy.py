"""Stands before one Redis. It can trap Berth's scripts, tamper with its bells, and shut all others out."""

import asyncio
from contextlib import suppress
from hashlib import sha1

import hiredis

from berth.settings import Settings
from berth_cli.sandbox.process import LOOPBACK, free_port
from tasks.app import broker_keys
from tests.chaos.harness.traps import REPLY, REQUEST
from tests.support.processes import ROOT

USER = "berth"
"""Berth logs in under this name, which tells its connections from those of Sentinels and replicas."""
# The defaults, whatever this shell has set.
BELLS = {key.encode() for key in broker_keys(Settings.model_construct()).values()}

_SCRIPT_NAMES = {}


class RedisProxy:
    def __init__(self, loop, traps, target_port):
        self.port = free_port()
        self.tamper = None
        """Given a lane's key and a message for it, gives those to be sent in its place."""
        self._loop = loop
        self._traps = traps
        self._target_port = target_port
        self._links = set()
        self._admits = lambda link: True

    def __enter__(self):
        self._server = self._loop.run(asyncio.start_server(self._serve, LOOPBACK, self.port))
        return self

    def __exit__(self, *_):
        self._loop.call(self._server.close)
        self._admit(lambda link: False)

    def admit_all(self):
        self._admit(lambda link: True)

    def admit_only_berth(self):
        self._admit(lambda link: link.is_berths)

    def _admit(self, admits):
        self._admits = admits
        self._loop.call(lambda: [link.cut() for link in self._links if not admits(link)])

    async def _serve(self, reader, writer):
        link = _Link(writer)
        with suppress(OSError, asyncio.CancelledError):
            first = await reader.read(1 << 16)
            link.is_berths = f"\r\n{USER}\r\n".encode() in first
            answers, link.server = await asyncio.open_connection(LOOPBACK, self._target_port)
            if self._admits(link):
                self._links.add(link)
                await asyncio.gather(self._send(link, first, reader), self._answer(link, answers))
        self._links.discard(link)
        link.cut()

    async def _send(self, link, data, reader):
        commands = hiredis.Reader()
        with suppress(OSError):
            while data:
                if link.is_berths:
                    commands.feed(data)
                    while command := commands.gets():
                        await self._send_command(link, command)
                else:
                    link.to_server(data)
                data = await reader.read(1 << 16)
        link.server.close()

    async def _send_command(self, link, command):
        if command[:2] == [b"SCRIPT", b"LOAD"]:
            _learn_name(command[2])
        link.script = _SCRIPT_NAMES.get(command[1]) if command[0] == b"EVALSHA" else None
        if not await self._traps.passes(REQUEST, link.script, link.port):
            raise ConnectionAbortedError
        if command[0] == b"LPUSH" and command[1] in BELLS and (tamper := self.tamper):
            messages = tamper(command[1], command[2])
            command = ["LPUSH", command[1], *messages] if messages else ["LLEN", command[1]]
        link.to_server(hiredis.pack_command(tuple(command)))

    async def _answer(self, link, answers):
        with suppress(OSError):
            while data := await answers.read(1 << 16):
                script, link.script = link.script, None
                if not data.startswith(b"-") and not await self._traps.passes(REPLY, script, link.port):
                    break
                link.to_client(data)
        link.client.close()


class _Link:
    def __init__(self, client):
        self.client = client
        self.server = None
        self.port = client.get_extra_info("peername")[1]
        self.is_berths = False
        self.script = None
        """The one whose reply is due."""

    def to_server(self, data):
        _write(self.server, data)

    def to_client(self, data):
        _write(self.client, data)

    def cut(self):
        for end in filter(None, (self.client, self.server)):
            end.transport.abort()


def _write(end, data):
    if end.is_closing():
        raise ConnectionResetError
    end.write(data)


def _learn_name(text):
    """A script is sent with its includes filled in, and is known by the comment that its file starts with."""
    for path in (ROOT / "state" / "lua").glob("*.lua"):
        if path.read_bytes().partition(b"\n")[0] in text:
            _SCRIPT_NAMES[sha1(text).hexdigest().encode()] = path.stem
