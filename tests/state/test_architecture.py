"""docs/architecture.md and the scripts' headers say what the source does."""

import re

from berth.model.kinds import NODES, PODS, VMS
from berth_cli.sandbox.objects import node, pod, runner_pod, vm
from state.queue import Outcome, Park
from tests.support import redis_keys
from tests.support.desk import stored
from tests.support.redis_keys import ROOT, SCRIPTS

MANUAL = (ROOT / "docs/architecture.md").read_text()


def column(heading, number=0):
    """What is set as code in one column of the table with that heading."""
    rows = MANUAL[MANUAL.index(f"\n{heading}") + 1 :].split("\n\n")[0].splitlines()[2:]
    return [each for row in rows for each in re.findall("`(.*?)`", row.split("|")[number + 1])]


def first_parts(heading):
    return {re.match(r":?[a-z-]+", key.removeprefix("<lane>:"))[0] for key in column(heading)}


def test_the_map_has_the_keys_that_the_source_names_and_no_other():
    assert first_parts("| Key |") == redis_keys.in_source()
    assert first_parts("| In a queue |") == redis_keys.queue_parts()


def test_the_map_has_the_keys_that_a_ledger_in_use_has(desk):
    machine = stored(vm("db"))
    desk.see(NODES, node("a"))
    desk.see(VMS, machine)
    desk.see(PODS, pod("placed"), pod("parked", 99), runner_pod(machine, node="a"))
    batch = desk.take()
    assert desk.commit(batch, {"placed": "a"})
    desk.settle(batch, Outcome("parked", park=Park("group", frozenset({"nodes"}), desk.snapshot().position)))
    desk.tick()

    def pattern(heading):
        return "|".join(re.sub("<.*?>|…", ".+", key) for key in column(heading) if key != "queue:<queue>:…")

    known = re.compile(f"{pattern('| Key |')}|queue:[a-z-]+:({pattern('| In a queue |')})")
    keys = [key.removeprefix(desk.store.key("")).removeprefix("berth") for key in desk.store.redis.keys("*")]
    assert "queue:pods:parked:group" in keys
    assert [key for key in keys if not known.fullmatch(key)] == []


def test_each_script_lists_the_keys_that_it_names():
    def by_script(keys_of):
        return {str(path.relative_to(ROOT)): keys_of(path) for path in SCRIPTS}

    assert by_script(redis_keys.in_header) == by_script(redis_keys.in_script)


def test_a_pods_way_is_at_most_25_files_that_exist():
    files = column("| | File |", 1)
    assert 0 < len(files) <= 25
    assert [name for name in files if not (ROOT / name).is_file()] == []
