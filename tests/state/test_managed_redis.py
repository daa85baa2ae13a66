"""Redis as providers offer it: behind a proxy, with commands taken away, or in cluster mode."""

import select
import socket
import socketserver
import threading
from contextlib import ExitStack, contextmanager, suppress

import pytest
from redis import Redis, ResponseError

from berth.errors import UserError
from berth.settings import Settings
from berth_cli.ask.checks import check_redis
from berth_cli.sandbox.process import LOOPBACK, free_port
from berth_cli.sandbox.redis_server import RedisServer
from state import connection
from state.connection import UnfitRedis, check, connect, plain_client
from state.epochs import StaleEpoch
from state.reading import live_ledger
from state.store import Store
from tests.support.waiting import eventually

# The servers know INFO by another name, which the proxy puts in. So clients can call it and scripts cannot.
MANAGED = [
    "rename-command INFO OFNI",
    "requirepass shared",
    "masterauth shared",
    "repl-diskless-sync-delay 0",
]


class Relay(socketserver.BaseRequestHandler):
    """Like Redis Enterprise's proxy, it keeps a client's connection when `server.primary` changes."""

    def handle(self):
        client, shard, port, hello = self.request, None, None, b""
        with ExitStack() as stack, suppress(OSError):
            while data := client.recv(2**16):
                if port != self.server.primary:
                    port = self.server.primary
                    shard = stack.enter_context(socket.create_connection((LOOPBACK, port)))
                    if hello:
                        shard.sendall(hello)
                        shard.recv(2**16)
                hello = hello or data
                shard.sendall(data.replace(b"$4\r\nINFO\r\n", b"$4\r\nOFNI\r\n"))
                while client not in select.select([client, shard], [], [])[0] and (
                    reply := shard.recv(2**16)
                ):
                    client.sendall(reply)


class Managed(RedisServer):
    def __init__(self, *config):
        super().__init__([*MANAGED, *config])
        self.password = "shared"

    def call(self, *command):
        with Redis(LOOPBACK, self.port, password=self.password, decode_responses=True) as client:
            return client.execute_command(*command)


@contextmanager
def proxy_to(primary):
    with socketserver.ThreadingTCPServer((LOOPBACK, 0), Relay) as proxy:
        proxy.primary, proxy.daemon_threads = primary.port, True
        proxy.url = f"redis://:shared@{LOOPBACK}:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


@pytest.mark.parametrize("reconnects", [True, False], ids=["reconnecting", "connection kept"])
def test_a_failover_ends_the_epoch_where_scripts_may_not_call_info(reconnects, monkeypatch):
    monkeypatch.setattr(connection, "_SERVER_TRUSTED_SECONDS", 600 if reconnects else 0)
    with (
        Managed() as primary,
        Managed(f"replicaof {LOOPBACK} {primary.port}") as replica,
        proxy_to(primary) as proxy,
        connect(proxy.url, "berth") as redis,
    ):
        check(proxy.url)
        with pytest.raises(ResponseError, match="Unknown Redis command"):
            redis.eval("return redis.call('INFO')", 0)
        store = Store(redis, "berth")
        eventually(lambda: replica.call("HGET", "berth:epoch", "id") == store.epoch)
        store.count({"anything": 1})

        replica.call("REPLICAOF", "NO", "ONE")
        proxy.primary = replica.port
        if reconnects:
            redis.connection_pool.disconnect()
        with pytest.raises(StaleEpoch):
            store.count({"anything": 1})


def test_a_redis_that_denies_info_is_refused_and_never_written(redis_url, redis_server):
    url = redis_url.replace("//:", "//blind:")
    with plain_client(redis_url) as admin:
        admin.execute_command(f"ACL SETUSER blind on >{redis_server.password} ~* +@all -info")
        with pytest.raises(UnfitRedis, match=r"refuses INFO .* could not tell a failover"):
            check(url)
        with connect(url, "berth") as redis, pytest.raises(ResponseError, match="info"):
            Store(redis, "berth")
        assert admin.keys() == []
        admin.acl_deluser("blind")


@pytest.mark.parametrize("database", ["/0", "/1"])
def test_cluster_mode_is_named_by_the_start_the_doctor_and_the_commands(database):
    with RedisServer(["cluster-enabled yes", f"cluster-port {free_port()}"]) as server:
        url = server.url.removesuffix("/0") + database
        with pytest.raises(UnfitRedis, match="in cluster mode") as refusal:
            check(url)
        with pytest.raises(UserError, match="in cluster mode"), live_ledger(url, "berth"):
            pass
        finding = check_redis(Settings(redis_url=url))
    assert "\n" not in str(refusal.value)
    assert (finding.level, "in cluster mode" in finding.seen) == ("fail", True)
