"""What open pages may cost, and what the page says of a ledger that is not at work."""

import asyncio
import threading

from berth.model.kinds import NODES, PODS
from berth.settings import Settings
from berth_cli.sandbox.objects import node, pod
from state.connection import connect
from tests.support.desk import Desk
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
