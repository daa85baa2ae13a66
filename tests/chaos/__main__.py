"""`make chaos`: a long seeded run. It ends with status 1 if the checker finds anything."""

import argparse
import json
import secrets
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from berth_cli.sandbox import DEFAULT_VERSION
from tests.chaos.faults import FAULTS
from tests.chaos.harness.broken import PROTECTIONS, without
from tests.chaos.harness.load import NEGOTIATING
from tests.chaos.harness.stage import KEEPING, QUICK, control_plane, staged
from tests.chaos.rounds import decks, play

say = partial(print, flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--faults", type=int, default=200, help="how many must strike")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="start no round after this long")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="TEXT", help="faults with this in their name"
    )
    parser.add_argument(
        "--without", nargs="+", choices=PROTECTIONS, help="run a copy of Berth that lacks these protections"
    )
    parser.add_argument(
        "--no-deletions", action="store_true", help="only add to the cluster, and check spread and affinity"
    )
    parser.add_argument(
        "--keep-room", action="store_true", help="keep room for requests and gangs that starve"
    )
    parser.add_argument(
        "--negotiate", action="store_true", help="on Kubernetes 1.30, where a driver allocates the devices"
    )
    options = parser.parse_args()
    settings = QUICK | (KEEPING if options.keep_room else {})
    deletions = not options.no_deletions
    faults = [fault for name, fault in FAULTS.items() if any(text in name for text in options.only)]
    faults = [fault for fault in faults if deletions or not fault.deletes]
    if not faults:
        parser.error(f"no fault has that in its name; they are: {', '.join(FAULTS)}")

    directory, started = Path(tempfile.mkdtemp(prefix="berth-chaos-")), time.monotonic()
    source = without(options.without, directory)
    say(f"seed {options.seed}; the replicas' logs are in {directory}, which a run that fails leaves")

    def is_enough(outcome):
        return outcome.struck.total() >= options.faults or time.monotonic() - started > options.minutes * 60

    with (
        control_plane(NEGOTIATING if options.negotiate else DEFAULT_VERSION) as sandbox,
        staged(
            sandbox, directory, seed=options.seed, source=source, deletions=deletions, **settings
        ) as stage,
    ):
        dealt = decks(faults, options.seed)
        try:
            outcome = play(stage, dealt, options.seed, until=is_enough, deletions=deletions, report=say)
        finally:
            (directory / "cluster.json").write_text(json.dumps(stage.look().objects))
            (directory / "ledger.json").write_text(json.dumps(stage.redis.contents()))

    say(
        f"{outcome.struck.total()} faults of {len(outcome.struck)} sorts struck "
        f"in {(time.monotonic() - started) / 60:.1f} minutes, and {outcome.missed.total()} missed"
    )
    unplayed = [fault.name for fault in faults if not outcome.struck[fault.name]]
    if unplayed and not outcome.problems:
        say(f"never struck: {'; '.join(unplayed)}")
    say("judged:", ", ".join(f"{count} {what}" for what, count in stage.checker.seen.items()))
    if outcome.problems:
        say("\n".join(f"VIOLATION: {problem}" for problem in outcome.problems))
        return 1
    say("no violation")
    shutil.rmtree(directory)
    return 0


if __name__ == "__main__":
    sys.exit(main())
