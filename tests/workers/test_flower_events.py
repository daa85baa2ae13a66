from types import SimpleNamespace

import pytest

from berth.settings import Settings
from tasks.app import make_app
from workers.flower_events import capture_events


class Heard(BaseException):
    pass


def test_flowers_pauses_do_not_grow_during_an_outage_and_it_then_hears_events(
    redis_server, redis_url, monkeypatch, caplog
):
    app, pauses = make_app(Settings(redis_url=redis_url)), []

    def pause(seconds):
        pauses.append(seconds)
        assert len(pauses) <= 12
        if len(pauses) == 12:
            redis_server.start()

    def send(receiver):
        with make_app(Settings(redis_url=redis_url)).events.default_dispatcher() as dispatcher:
            dispatcher.send("worker-online")

    def hear(event):
        raise Heard(event["type"])

    monkeypatch.setattr("workers.flower_events.time", SimpleNamespace(sleep=pause))
    monkeypatch.setattr("workers.flower_events.EventReceiver.on_iteration", send)
    redis_server.stop()
    with pytest.raises(Heard, match="worker-online"):
        capture_events(app, hear)
    assert pauses == [1.0] * 12
    assert caplog.text.count("waiting for Redis") == 1
