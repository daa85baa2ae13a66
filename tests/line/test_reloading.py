"""A worker that has had to reload the ledger offers room to the line as any other does."""

from itertools import count

from berth.placement.snapshot import Snapshot
from berth_cli.sandbox.objects import node, pod
from state import line
from tasks.line import has_hopeful, offer_to_all
from tests.requests.office import Office
from tests.support.constraints import container


def test_after_a_reload_a_group_that_still_does_not_fit_is_reviewed_once(redis, monkeypatch):
    """Its node has room, so only the review rules it out. No change follows the reload."""
    pods = [
        pod(name, containers=[container(port=80)], node=on) for name, on in (("has", "a"), ("wants", None))
    ]
    office = Office(redis, node("a"), *pods).run()
    redis.xtrim(office.desk.store.key("log"), maxlen=1, approximate=False)
    reviews, read_groups = count(1), line.read_groups

    def once(*arguments):
        assert next(reviews) == 1, "it would be reviewed for ever"
        return read_groups(*arguments)

    monkeypatch.setattr(line, "read_groups", once)
    office.runtime.snapshot = Snapshot(office.settings)
    assert not offer_to_all(office.runtime)
    assert next(reviews) == 2
    assert not has_hopeful(office.runtime)
