"""The history's bounds and queries, and the command that asks it."""

import time

import pytest
import yaml

import state.history
from berth.model.base import timestamp
from berth.model.history import LONGEST_MESSAGE, MOST_RELATED, Entry, Ref
from state.connection import connect
from state.history import read_history, record
from state.store import Store


@pytest.fixture
def store(redis_url):
    with connect(redis_url, "berth") as redis:
        yield Store(redis, "berth")


def ref(title):
    kind, _, rest = title.partition(" ")
    namespace, _, name = rest.rpartition("/")
    return Ref(kind=kind, namespace=namespace, name=name)


def entry(id, at, subject="request ml/r", *related, topic="booking", message="m"):
    fields = {"topic": topic, "reason": "R", "message": message, "related": tuple(map(ref, related))}
    return Entry(id=str(id), at=at, object=ref(subject), **fields)


def ids(store, **query):
    return [each.id for each in read_history(store, **{"limit": None} | query)]


def test_an_entry_is_kept_once_and_outlives_its_epoch(store):
    record(store, [entry("a", 1), entry("b", 1)])
    store.end_epoch()
    record(store, [entry("a", 5, message="again"), entry("c", 2)])
    assert ids(Store(store.redis, "berth")) == ["c", "b", "a"]
    assert ids(store, text="again") == []
    record(store, [entry("a", 5, message="again")], replace=True)
    assert (ids(store), ids(store, text="AGAIN")) == (["a", "c", "b"], ["a"])


@pytest.mark.parametrize(("bound", "most"), [("MOST_ENTRIES", 3), ("MOST_BYTES", 4000)])
def test_the_oldest_go_and_do_not_come_back(store, monkeypatch, bound, most):
    monkeypatch.setattr(state.history, bound, most)
    entries = [entry(number, number, message="é" * 500) for number in range(10)]
    record(store, entries)
    record(store, entries[:2])
    assert ids(store) == ["9", "8", "7"]
    kept = store.redis.hvals("berth:history-entries")
    assert int(store.redis.get("berth:history-bytes")) == sum(len(each.encode()) for each in kept)


def test_one_entry_has_a_bound_too():
    large = entry("a", 1, "gang ml/g", *(f"pod ml/p{n}" for n in range(500)), message="x" * 5000)
    assert (len(large.message), len(large.related)) == (LONGEST_MESSAGE, MOST_RELATED)


def test_a_full_redis_fails_no_work(store):
    store.redis.config_set("maxmemory", 1)
    try:
        record(store, [entry("a", 1)])
    finally:
        store.redis.config_set("maxmemory", 0)
    assert ids(store) == []


def test_queries_go_through_every_page(store, monkeypatch):
    monkeypatch.setattr(state.history, "_AT_ONCE", 2)
    odd = 'gang ml/é "[b]\\\n'
    record(store, [entry(n, 10 * n, odd if n % 3 == 0 else "pod web/p", "node a") for n in range(9)])
    assert ids(store, about=ref(odd)) == ["6", "3", "0"]
    assert ids(store, since=15, until=65, namespace="web") == ["5", "4", "2"]
    assert ids(store, about=ref("node a"), limit=3) == ["8", "7", "6"]
    assert ids(store, about=ref("pod ml/p")) == ids(store, about=ref("vm web/p")) == []


def test_the_command_selects_by_object_namespace_topic_and_time(ask, store, redis_url):
    now = time.time()
    entries = [
        entry("rebuilt", now - 9000, "epoch e", topic="rebuild"),
        entry("booked", now - 7200, "request ml/train", "job ml/train", "node a"),
        entry("evicted", now - 60, "pod web/urgent", "pod ml/train-0", "job ml/train", topic="preemption"),
        entry("started", now - 5, "gang web/a\x1b[2J", topic="gang"),
    ]
    record(store, entries)

    def history(flags):
        return ask("history", "--redis-url", redis_url, *flags.split())

    for flags, wanted in {
        "-A": "rebuilt booked evicted started",
        "-n ml": "booked evicted",
        "jobs.batch train -n ml": "booked evicted",
        "pod/train-0 -A": "evicted",
        "provreq/train -n web": "",
        "node/a": "booked",
        "--topic rebuilds": "rebuilt",
        "-A --topic gang,booking": "booked started",
        "-A --since 2h10m --until 30s": "booked evicted",
        f"-A --since-time {timestamp(now - 100)}": "evicted started",
        "-A --tail 1": "started",
    }.items():
        assert [each["id"] for each in history(f"{flags} -o json").data["items"]] == wanted.split(), flags
    first = yaml.safe_load(history("-n ml -o yaml").out)["items"][0]
    assert (first["time"], first["topic"]) == (timestamp(now - 7200), "booking")
    assert first["related"][0] == {"kind": "job", "namespace": "ml", "name": "train"}
    shown = history("-n web")
    assert shown.out.split()[:5] == ["AGE", "TOPIC", "REASON", "OBJECT", "MESSAGE"]
    assert "gang/a\\x1b[2J" in shown.out
    assert f"goes back to {timestamp(now - 9000)}" in shown.err
    assert "is lost when Redis loses its data" in shown.err
    for flags, cause in {
        "-A --since yesterday": '--since is "yesterday": write an age',
        "-A --topic pods": "choose from booking, gang",
        "-A train": "is not TYPE/NAME",
        "": "With -n or -A",
    }.items():
        assert history(flags).code == 2
        assert cause in history(flags).err
