"""Real Sentinels, and the other ways in which a Redis stops being the one that the ledger began on."""

import pytest
from redis import RedisError

from berth.errors import UserError
from berth.sentinel_url import SentinelUrl, read_sentinel_url
from berth.settings import load_settings
from berth_cli.sandbox.control_plane import kubernetes_programs
from berth_cli.sandbox.credentials import make_certificate
from berth_cli.sandbox.process import LOOPBACK, Process, free_port
from berth_cli.sandbox.redis_server import RedisServer, redis_program
from state.connection import check, connect, plain_client
from state.epochs import StaleEpoch
from state.store import Store
from tasks.app import broker_keys, doorbell, make_app
from tests.chaos.harness.redis_group import NAME, RedisGroup
from tests.chaos.harness.traps import Loop, Traps
from tests.support.waiting import eventually


@pytest.fixture
def group():
    with Loop() as loop, RedisGroup(loop, Traps()) as started:
        yield started


def has_ended(store):
    try:
        store.count({"anything": 1})
    except StaleEpoch:
        return True
    except RedisError:
        pass
    return False


@pytest.mark.parametrize(
    ("url", "meaning"),
    [
        ("redis://host/0", None),
        ("redis+sentinel://a/main", SentinelUrl((("a", 26379),), "main", {}, "redis:///0?")),
        (
            "rediss+sentinel://me:p%40@a:1,[::1]:2/my%20main/3?sentinel_password=s&ssl_ca_certs=ca",
            SentinelUrl(
                (("a", 1), ("::1", 2)), "my main", {"password": "s"}, "rediss://me:p%40@/3?ssl_ca_certs=ca"
            ),
        ),
    ],
)
def test_a_url_names_the_sentinels_the_primary_and_both_logins(url, meaning):
    assert read_sentinel_url(url) == meaning


@pytest.mark.parametrize(
    "rest", ["a:26379", "a:26379/", "a:port/main", "a:70000/main", "a,,b/main", "a/main/db"]
)
def test_a_miswritten_url_is_refused_without_showing_its_password(rest):
    with pytest.raises(UserError, match=r"BERTH_REDIS_URL=.*host") as refusal:
        load_settings(redis_url=f"redis+sentinel://:hunter2@{rest}")
    assert "hunter2" not in str(refusal.value)


def test_a_wrong_name_or_sentinel_password_is_named(group):
    check(group.url)
    with pytest.raises(UserError, match=r"no Sentinel names a primary for 'other'.*No such master"):
        check(group.url.replace(f"/{NAME}?", "/other?"))
    with pytest.raises(UserError, match="invalid username-password"):
        check(group.url + "x")


def test_a_primary_that_lives_on_is_left_although_a_sentinel_cut_off_with_it_still_names_it(group):
    group.wait_whole()
    old = group.primary()
    stale = group.add_sentinel_apart(old)
    with connect(group.url.replace("@", f"@{LOOPBACK}:{stale.port},"), "berth") as redis:
        store = Store(redis, "berth")
        old.proxy.admit_only_berth()
        eventually(lambda: has_ended(store))
        new = group.wait_replaced(old)
        assert old.client.info("replication")["role"] == "master"
        assert Store(redis, "berth").epoch == new.client.hget("berth:epoch", "id") != store.epoch


def test_the_primary_is_kept_while_no_sentinel_answers(group, monkeypatch):
    monkeypatch.setattr("state.sentinels._TRUSTED_SECONDS", 0)
    with connect(group.url, "berth") as redis:
        store = Store(redis, "berth")
        for sentinel in group.sentinels:
            sentinel.server.stop()
            redis.connection_pool.disconnect()
            assert store.is_live()


@pytest.mark.parametrize("is_seen", [False, True], ids=["unseen", "seen"])
def test_a_primary_that_was_a_replica_meanwhile_ends_the_epoch(is_seen):
    with (
        RedisServer() as other,
        RedisServer() as server,
        plain_client(server.url) as admin,
        connect(server.url, "berth") as redis,
    ):
        store = Store(redis, "berth")
        admin.replicaof(LOOPBACK, other.port)  # it lacks the password, so it keeps its data
        if is_seen:
            with pytest.raises(RedisError, match="is a replica"):
                store.count({"anything": 1})
        else:
            redis.connection_pool.disconnect()
        admin.replicaof("NO", "ONE")
        assert has_ended(store)


def test_a_first_replica_does_not_end_the_epoch():
    with RedisServer(["repl-diskless-sync-delay 0"]) as server, connect(server.url, "berth") as redis:
        store = Store(redis, "berth")
        with RedisServer([f"replicaof {LOOPBACK} {server.port}", f"masterauth {server.password}"]):
            eventually(lambda: redis.info("replication")["connected_slaves"])
            assert Store(redis, "berth").epoch == store.epoch


def test_a_redis_that_would_evict_holds_is_refused():
    evicting = RedisServer(["maxmemory 100mb", "maxmemory-policy allkeys-lru"])
    with evicting, pytest.raises(UserError, match="noeviction"):
        check(evicting.url)


def test_sentinels_and_their_primary_are_reached_over_verified_tls(tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    make_certificate(kubernetes_programs() / "openssl", key, certificate, [LOOPBACK])
    tls = [f"tls-cert-file {certificate}", f"tls-key-file {key}", f"tls-ca-cert-file {certificate}"]
    tls += ["tls-auth-clients no", "tls-replication yes"]
    redis_port, sentinel_port = free_port(), free_port()
    with RedisServer([*tls, f"tls-port {redis_port}"]) as server:
        config = tmp_path / "sentinel.conf"
        own = [f"bind {LOOPBACK}", "port 0", f"tls-port {sentinel_port}"]
        config.write_text("\n".join([*tls, *own, f"sentinel monitor {NAME} {LOOPBACK} {redis_port} 1"]))
        sentinel = Process([redis_program(), config, "--sentinel"], tmp_path / "log", cwd=tmp_path)
        try:
            sentinel.wait_until(lambda: "+monitor" in sentinel.output())
            url = f"rediss+sentinel://:{server.password}@{LOOPBACK}:{sentinel_port}/{NAME}"
            with pytest.raises(UserError, match="certificate verify failed"):
                check(url)
            settings = load_settings(redis_url=f"{url}?ssl_ca_certs={certificate}")
            doorbell(make_app(settings))("pods")
            with connect(settings.redis_url, "berth") as redis:
                assert sum(map(redis.llen, broker_keys(settings).values())) == 1
        finally:
            sentinel.kill()
