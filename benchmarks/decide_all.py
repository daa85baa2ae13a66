"""One trial of `deciding`, as a program. It reads JSON, and prints what each pod got and what that cost.

It is run by its path, with this tree or a release's on PYTHONPATH. So it imports only what both have.
"""

import json
import sys
import time

from benchmarks.ledger import filled_ledger
from benchmarks.measures.deciding import place_all
from berth.model.kinds import NODES, PODS
from berth.placement.snapshot import Snapshot
from berth.settings import Settings
from state import queue
from state.changes import catch_up
from workers import collector


def cpu_seconds(store):
    used = store.redis.info("cpu")
    return {"worker": time.process_time(), "Redis": used["used_cpu_user"] + used["used_cpu_sys"]}


def main():
    given = json.load(sys.stdin)
    settings = Settings(**given["settings"])
    with filled_ledger(settings, {NODES: given["nodes"], PODS: given["pods"]}) as store:
        collector.collect_seldom()
        before, take = {}, queue.take

        def take_timed(*arguments, **options):
            """The clock starts with the first batch, when the snapshot has been loaded."""
            before.update(before or cpu_seconds(store))
            return take(*arguments, **options)

        queue.take = take_timed
        place_all(store, settings)
        spent = {who: seconds - before[who] for who, seconds in cpu_seconds(store).items()}
        held = {hold.pod.name: hold.node for hold in catch_up(store, Snapshot()).holds.values()}
    json.dump({"spent": spent, "held": held}, sys.stdout)


if __name__ == "__main__":
    main()
