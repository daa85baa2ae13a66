"""The rig that the other tests stand on."""


def test_reading_the_status_outlasts_the_end_of_an_epoch(berth, monkeypatch):
    store = berth.start(wait=False).host.store
    ended = store()
    ended.end_epoch()
    stale = [ended]
    monkeypatch.setattr(berth.host, "store", lambda: stale.pop() if stale else store())
    assert berth.status().epoch == store().epoch != ended.epoch
