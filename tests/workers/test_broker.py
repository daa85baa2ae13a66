"""The worker role outlasts Redis's troubles."""

import inspect
import itertools
import threading

import pytest
from kombu import Exchange, Queue
from kombu.utils import functional

from berth.settings import Settings
from berth_cli.sandbox.objects import node, pod
from state.connection import plain_client
from tasks.app import doorbell, make_app
from tasks.broker import Channel, Consumer
from tests.support.waiting import eventually


def test_the_pause_between_attempts_to_reconnect_does_not_grow(redis_url, monkeypatch, caplog):
    pauses, attempts = [], itertools.count(1)
    monkeypatch.setattr("time.sleep", pauses.append)
    monkeypatch.setattr(functional, "sleep", pauses.append)
    with make_app(Settings(redis_url=redis_url)).connection_for_read() as connection:
        connect = connection._connection_factory

        def connect_at_last():
            if next(attempts) <= 20:
                raise ConnectionRefusedError("nobody listens")
            return connect()

        monkeypatch.setattr(connection, "_connection_factory", connect_at_last)
        assert Consumer.ensure_connected(None, connection).connected
    assert pauses == [0.5] * 20
    assert caplog.text.count("waiting for Redis") == 1


def test_a_bell_left_unanswered_when_redis_goes_away_is_dropped_quietly(redis_url, redis_server, caplog):
    app = make_app(Settings(redis_url=redis_url))
    doorbell(app)("pods")
    with app.connection_for_read() as connection:
        channel = connection.channel()
        assert channel.basic_get(app.conf.task_default_queue)
        redis_server.stop()
        channel.qos.restore_unacked_once()
    assert "RESTORE" not in caplog.text


def test_a_false_sign_of_a_broadcast_does_not_hang_the_worker(redis_url):
    """After a reconnection the poller may call a socket readable that has nothing to read."""
    with make_app(Settings(redis_url=redis_url)).connection_for_read() as connection:
        channel = connection.channel()
        channel.subclient.psubscribe(["broadcasts"])
        assert channel.subclient.get_message(timeout=60)["type"] == "psubscribe"
        reader = threading.Thread(target=channel.handlers["LISTEN"], daemon=True)
        reader.start()
        eventually(lambda: not reader.is_alive())
        assert channel.subclient.connection.is_connected


@pytest.mark.parametrize("name", [name for name in vars(Channel) if name[0] == "_" != name[1]])
def test_kombu_still_has_each_private_method_that_is_overridden(name):
    ours, theirs = (inspect.signature(getattr(each, name)).parameters for each in Channel.__mro__[:2])
    assert [each.kind for each in ours.values()] == [each.kind for each in theirs.values()]


def test_a_listener_to_broadcasts_leaves_nothing_in_redis(redis_url):
    with make_app(Settings(redis_url=redis_url)).connection_for_read() as connection:
        channel = connection.channel()
        Queue("listener", Exchange("news", "fanout"), expires=60)(channel).declare()
        channel._refresh_bindings(["listener"])
        channel.basic_consume("listener", no_ack=True, callback=print, consumer_tag="tag")
        assert channel.active_fanout_queues == {"listener"}
        with plain_client(redis_url) as redis:
            assert not redis.keys()


def test_a_reply_expires_and_a_bell_does_not(redis_url):
    with make_app(Settings(redis_url=redis_url)).connection_for_write() as connection:
        for queue in ("bells", "reply.pidbox"):
            connection.Producer().publish("hello", routing_key=queue)
    with plain_client(redis_url) as redis:
        expires = {key.rpartition(":")[2]: redis.ttl(key) > 0 for key in redis.scan_iter()}
    assert expires == {"bells": False, "reply.pidbox": True}


def test_a_full_redis_ends_no_process(cluster, replicas, redis_url):
    cluster.create(node("n"))
    replica = replicas.start(workers=1).wait_ready()
    with plain_client(redis_url) as redis:
        redis.config_set("maxmemory", 1)
        try:
            redis.client_kill_filter(_type="pubsub")
            redis.client_kill_filter(_type="normal", skipme=True)
            eventually(lambda: replica.output().count("Connection to broker lost") >= 2)
        finally:
            redis.config_set("maxmemory", 0)
    cluster.create(pod("p"))
    eventually(lambda: cluster.node_of("p"))
    assert "starting it again" not in replica.output()
