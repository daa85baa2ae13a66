"""The API server fails, refuses and loses replies, and objects are replaced under their names."""

import time
from contextlib import suppress
from functools import partial

from berth_cli.sandbox.client import Refused
from berth_cli.sandbox.definitions import install_crds
from tests.chaos.checker.picture import name_of
from tests.chaos.faults.fault import API, OBJECTS, PAST_LEASES, Fault, a_while, provoked
from tests.chaos.harness import manifests
from tests.chaos.harness.api_proxy import NO_ANSWER
from tests.chaos.harness.stage import WRITE_TIMEOUT
from tests.chaos.harness.traps import REPLY, REQUEST
from tests.support.waiting import eventually

_BUSY_KINDS = ("pods", "nodes", "virtualmachines", "provisioningrequests", "resourceclaims")
_WRITES = ("Binding", "booking", "permit", "allocation", "volume", "member", "order", "eviction")
_CRDS = ("provisioningrequests.autoscaling.x-k8s.io", "virtualmachines.vm.neon.tech")


def away(stage, dice):
    with stage.api.refusing(lambda request: True, NO_ANSWER) as refusal:
        stage.api.cut_watches()
        a_while(dice)
    return refusal.count > 0


def restarted(stage, dice):
    stage.sandbox.api_server.restart()
    return True


def overloaded(statuses, stage, dice):
    status, seconds = dice.choice(statuses), dice.uniform(1, PAST_LEASES)
    with stage.api.refusing(lambda request: dice.random() < 0.5, status) as refusal:
        time.sleep(seconds)
    return refusal.count > 0


def watch_expired(stage, dice):
    return stage.api.expire_watches(dice.choice(_BUSY_KINDS)) > 0


def watch_silent(stage, dice):
    silenced = stage.api.silence_watches(dice.choice(_BUSY_KINDS))
    time.sleep(PAST_LEASES)
    return silenced > 0


def kind_forbidden(stage, dice):
    plural = dice.choice(_BUSY_KINDS)
    with stage.api.refusing(lambda request: f"/{plural}" in request.path, 403, "forbidden") as refusal:
        stage.api.cut_watches(plural)
        a_while(dice)
    return refusal.count > 0


def webhook_refuses(stage, dice):
    message = 'admission webhook "gate.example.com" denied the request'
    with stage.api.refusing(lambda request: request.path.endswith("/binding"), 400, message) as refusal:
        provoked(stage, "Binding", lambda: refusal.count)
        a_while(dice)
    return refusal.count > 0


def webhook_slow(stage, dice):
    with stage.api.slow_webhook(WRITE_TIMEOUT + 0.5) as delay:
        provoked(stage, "Binding", lambda: delay.count)
        time.sleep(PAST_LEASES)
    return delay.count > 0


def reply_lost(promise, stage, dice):
    with stage.traps.set(REPLY, promise) as trap:
        if provoked(stage, promise, trap.sprung.is_set):
            trap.drop()
        return trap.sprung.is_set()


def commits_late(promise, stage, dice):
    """After its sender has given up, and another may have taken over."""
    with stage.traps.set(REQUEST, promise) as trap:
        if provoked(stage, promise, trap.sprung.is_set):
            time.sleep(PAST_LEASES)
        return trap.sprung.is_set()


def node_recreated(stage, dice):
    name = dice.choice(manifests.NODES)
    stage.sandbox.client.delete("Node", name)
    time.sleep(dice.choice((0, 0.3, 2)))
    return bool(stage.sandbox.client.create(manifests.node(name)))


def pods_recreated(stage, dice):
    """While a Binding is on its way, which may be for one of them."""
    client, recreated = stage.sandbox.client, 0
    with stage.traps.set(REQUEST, "Binding") as trap:
        provoked(stage, "Binding", trap.sprung.is_set)
        picture = stage.look()
        for name in map(name_of, picture.waiting()[-3:] + picture.bound()[:1]):
            if not name.startswith("vm-"):
                with suppress(Refused):
                    client.delete("Pod", name)
                    recreated += bool(client.create(manifests.PODS["plain"](name, "2")))
    return recreated > 0


def crd_reinstalled(stage, dice):
    client, name = stage.sandbox.client, dice.choice(_CRDS)
    client.delete("CustomResourceDefinition", name)
    eventually(lambda: not client.find("CustomResourceDefinition", name))
    time.sleep(dice.choice((0, 2)))
    install_crds(client, stage.sandbox.crds)
    return True


FAULTS = [
    Fault("API server away", {API}, away, halts=True),
    Fault("API server restarted", {API, OBJECTS}, restarted, rarity=3, halts=True),
    Fault("429", {API}, partial(overloaded, [429])),
    Fault("5xx", {API}, partial(overloaded, [500, 502, 503, 504])),
    Fault("410", set(), watch_expired),
    Fault("silent watch", {API}, watch_silent, rarity=3, halts=True),
    Fault("403 on one kind", {API}, kind_forbidden, halts=True),
    Fault("webhook refuses Bindings", {API, "Binding"}, webhook_refuses),
    Fault("webhook is slow", {API}, webhook_slow, rarity=2),
    *(
        Fault(f"{promise}: reply lost", set(), partial(reply_lost, promise), deletes=promise == "eviction")
        for promise in _WRITES
    ),
    *(
        Fault(
            f"{promise}: commits late",
            set(),
            partial(commits_late, promise),
            rarity=2,
            stalls=True,
            deletes=promise == "eviction",
        )
        for promise in _WRITES
    ),
    Fault("node recreated", {OBJECTS}, node_recreated, deletes=True),
    Fault("pods recreated", {OBJECTS}, pods_recreated, stalls=True, deletes=True),
    Fault("CRD reinstalled", {OBJECTS}, crd_reinstalled, deletes=True),
]
