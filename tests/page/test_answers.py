"""What open pages may cost, and what the page says of a ledger that is not at work."""

import asyncio
import re
import threading
from urllib.parse import unquote_plus

from berth.model.history import Entry, Ref
from berth.model.kinds import NODES, PODS
from berth.placement.shadowing import Finding
from berth.settings import Settings
from berth_cli.sandbox.objects import node, pod
from state.connection import connect
from state.history import record
from state.store import Store
from tests.support.desk import Desk
from workers.cluster import views
from workers.cluster.address import Address
from workers.cluster.answers import SHARE_OF_A_CORE, Answer, Answers
from workers.cluster.rendering import Renderer


def test_open_pages_stay_within_their_share_of_a_core_and_a_visit_gets_fresh_figures():
    now, made, cost, seconds = 0, [], 0.05, 600

    def make(address):
        made.append(address)
        return Answer(200, str(now).encode(), cost)

    async def run():
        nonlocal now
        answers = Answers(make, lambda: now)
        for now in range(0, seconds, 2):  # noqa: B007
            await asyncio.gather(*(answers.get(Address(q=str(n % 10)), is_refresh=True) for n in range(30)))
        assert SHARE_OF_A_CORE / 2 < (len(made) - 10) * cost / seconds <= SHARE_OF_A_CORE
        assert max(map(made.count, made)) == min(map(made.count, made))
        now += 1
        assert int((await answers.get(Address(q="0"), is_refresh=False)).html) == now

    asyncio.run(run())


def test_a_slow_answer_leaves_the_loop_free_and_is_made_once_for_all_who_wait():
    may_end, made = threading.Event(), []

    def make(address):
        made.append(may_end.wait(30))
        return Answer(200, b"")

    async def run():
        answers = Answers(make)
        waiting = asyncio.gather(*(answers.get(Address(), is_refresh=False) for _ in range(3)))
        asyncio.get_running_loop().call_soon(may_end.set)
        await waiting

    asyncio.run(run())
    assert made == [True]


def test_a_missing_unbuilt_or_abandoned_ledger_is_named_and_a_long_line_is_paged(redis_url):
    renderer = Renderer(Settings(redis_url=redis_url))

    def page(*arguments, **filters):
        status, html, _ = renderer.answer(Address(*arguments, **filters))
        return f"{status} {html.decode()}"

    with connect(redis_url, "berth") as redis:
        assert "Redis has no ledger" in page()
        desk = Desk(redis)
        desk.list(NODES, node("a"))
        assert page().startswith("503")
        assert "so it has no figures. It is waiting for" in page()
        assert page("health").startswith("200")
        desk.open_gate()
        desk.see(PODS, *(pod(f"p{number}", f"{number + 1}m") for number in range(130)))
        first, second = page("line"), page("line", page="2")
        assert "No Berth is running" in first
        assert (first.count("/cluster/pod/"), second.count("/cluster/pod/")) == (100, 30)
        assert 'href="/cluster/line?page=2"' in first
        assert "/cluster/pod/default/p100" in second


def test_the_history_is_paged_by_time_and_links_to_victims(redis_url):
    renderer, victim = Renderer(Settings(redis_url=redis_url)), Ref(kind="pod", namespace="a", name="victim")
    common = {"topic": "preemption", "reason": "Preempting", "message": "<b>", "related": [victim]}
    entries = [
        Entry(id=str(n), at=1e9, object=Ref(kind="job", namespace="b", name=f"j{n}"), **common)
        for n in range(130)
    ]
    with connect(redis_url, "berth") as redis:
        record(store := Desk(redis).open_gate().store, entries)
        first = renderer.answer(Address("history", topic="preemption")).html.decode()
        record(store, [entries[0].model_copy(update={"id": "later", "at": store.now() + 5})])
    until = unquote_plus(re.search(r'rel="next" href="[^"]*until=([^"]*)&amp;page=2"', first)[1])
    second = renderer.answer(Address("history", topic="preemption", until=until, page="2")).html.decode()
    assert (
        re.findall(r'href="/cluster/history/job/b/j(\d+)"', first + second) == [*map(str, range(130))][::-1]
    )
    assert ('href="/cluster/pod/a/victim"' in first, "<b>" in first) == (True, False)
    assert b"j129" in renderer.answer(Address("pod", "a/victim")).html
    assert renderer.answer(Address("history", "job/b/j7")).html.count(b"Preempting") == 1


def test_shadow_mode_is_named_with_its_findings(redis_url):
    settings = Settings(redis_url=redis_url, shadow=True)
    with connect(redis_url, settings.key_prefix) as redis:
        Store(redis, settings.key_prefix).count({f"shadow_{Finding.WOULD_PROVISION}": 1234})
    html = Renderer(settings).answer(Address("health")).html.decode()
    assert "in shadow mode: it writes nothing" in html
    assert re.search(r"1,234</td><th[^>]*>requests left waiting", html)


def test_an_object_whose_why_is_too_costly_still_shows_its_place(redis_url, monkeypatch):
    monkeypatch.setattr(views, "_WHY_SECONDS", -1)
    with connect(redis_url, "berth") as redis:
        desk = Desk(redis).open_gate()
        desk.see(NODES, node("a"))
        desk.see(PODS, pod("large", 5))
    html = Renderer(Settings(redis_url=redis_url)).answer(Address("pod", "default/large")).html.decode()
    assert "takes too long" in html
    assert "Place in line" in html
