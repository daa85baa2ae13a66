"""A Redis primary, its replica and three real Sentinels. All reach each Redis through its proxy."""

import secrets
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from berth_cli.sandbox.process import LOOPBACK, Server, free_port, private_directory
from berth_cli.sandbox.redis_server import redis_program
from tests.chaos.harness.redis_proxy import USER, RedisProxy
from tests.support.waiting import eventually

NAME = "ledger"
DOWN_AFTER_MS = 3000


class Member(NamedTuple):
    server: Server
    client: Redis
    """Goes past the proxy."""
    port: int
    proxy: RedisProxy | None = None


class RedisGroup:
    def __init__(self, loop, traps):
        self._loop = loop
        self._traps = traps
        self._password, self._sentinel_password = secrets.token_hex(8), secrets.token_hex(8)

    def __enter__(self):
        with ExitStack() as self._stack:
            first = self._redis()
            self.members = [first, self._redis(f"replicaof {LOOPBACK} {first.proxy.port}")]
            eventually(lambda: _ask(first.client.info, "replication")["connected_slaves"])
            self.sentinels = [self._sentinel(first) for _ in range(3)]
            hosts = ",".join(f"{LOOPBACK}:{each.port}" for each in self.sentinels)
            self.url = (
                f"redis+sentinel://{USER}:{self._password}@{hosts}/{NAME}"
                f"?sentinel_password={self._sentinel_password}"
            )
            self._cleanup = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def primary(self):
        """The one that all Sentinels name."""

        def agreed():
            (port,) = {self._named_by(each) for each in self.sentinels if each.server.running} or {None}
            return next(each for each in self.members if each.proxy.port == port)

        return eventually(lambda: _unless(ValueError, agreed))

    def contents(self):
        client = self.primary().client
        readers = {"hash": client.hgetall, "zset": lambda key: client.zrange(key, 0, -1, withscores=True)}
        return {key: read(key) for kind, read in readers.items() for key in client.scan_iter(_type=kind)}

    def other(self, member):
        return next(each for each in self.members if each is not member)

    def wait_whole(self):
        """Waits until the Sentinels could fail over."""

        def is_whole():
            primary = self.primary()
            for sentinel in self.sentinels:
                seen = _ask(sentinel.client.sentinel_master, NAME, return_responses=True)
                assert (seen["flags"], seen["num-other-sentinels"]) == ("master", 2)
                replicas = _ask(sentinel.client.sentinel_slaves, NAME)
                assert [each["flags"] for each in replicas] == ["slave"]
            link = _ask(self.other(primary).client.info, "replication")
            return (link["master_port"], link["master_link_status"]) == (primary.proxy.port, "up")

        eventually(is_whole)

    def wait_replaced(self, old):
        return eventually(lambda: (new := self.primary()) is not old and new)

    def demote(self, old):
        """As the Sentinels would, some ten seconds later."""
        old.client.replicaof(LOOPBACK, self.other(old).proxy.port)
        old.client.config_rewrite()
        old.client.client_kill_filter(_type="normal", skipme=True)

    def add_sentinel_apart(self, primary):
        """One that will hear of no failover: it cannot log in to the Redis through which Sentinels meet."""
        config = (f"sentinel monitor {NAME} {LOOPBACK} {primary.proxy.port} 2",)
        sentinel = self._start(free_port(), self._sentinel_password, config, "--sentinel")
        self._cleanup.push(self._stack.pop_all())
        return sentinel

    @contextmanager
    def tampering(self, tamper):
        for each in self.members:
            each.proxy.tamper = tamper
        try:
            yield
        finally:
            for each in self.members:
                each.proxy.tamper = None

    def _named_by(self, sentinel):
        return _ask(sentinel.client.sentinel_get_master_addr_by_name, NAME, return_responses=True)[1]

    def _redis(self, *config):
        port = free_port()
        proxy = self._stack.enter_context(RedisProxy(self._loop, self._traps, port))
        config = (
            f"masterauth {self._password}",
            f"user {USER} on >{self._password} ~* &* +@all",
            f"replica-announce-port {proxy.port}",
            "repl-diskless-sync-delay 0",
            'save ""',
            *config,
        )
        return self._start(port, self._password, config)._replace(proxy=proxy)

    def _sentinel(self, primary):
        config = (
            f"sentinel monitor {NAME} {LOOPBACK} {primary.proxy.port} 2",
            f"sentinel auth-pass {NAME} {self._password}",
            f"sentinel down-after-milliseconds {NAME} {DOWN_AFTER_MS}",
            f"sentinel failover-timeout {NAME} {DOWN_AFTER_MS}",
        )
        return self._start(free_port(), self._sentinel_password, config, "--sentinel")

    def _start(self, port, password, config, *flags):
        directory = self._stack.enter_context(private_directory())
        path = directory / "redis.conf"
        path.write_text(
            "\n".join((f"bind {LOOPBACK}", f"port {port}", f"requirepass {password}", *config, ""))
        )
        client = Redis(LOOPBACK, port, password=password, decode_responses=True, retry=Retry(NoBackoff(), 1))
        server = Server([redis_program(), path, *flags], directory, lambda: _unless(RedisError, client.ping))
        self._stack.callback(server.stop)
        self._stack.callback(client.close)
        server.start()
        return Member(server, client, port)


def _ask(command, *arguments, **options):
    """Fails in the way that `eventually` takes for "not yet"."""
    try:
        return command(*arguments, **options)
    except RedisError as error:
        raise ConnectionError(error) from None


def _unless(failure, function):
    with suppress(failure):
        return function()
    return None
