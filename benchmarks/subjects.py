"""The schedulers under test. Each runs for the length of a `with` block, which begins when it is ready."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import releases
from benchmarks.measure import Figures, Options, Results, Target
from berth_cli.sandbox.control_plane import Sandbox
from berth_cli.sandbox.kube_scheduler import kube_scheduler
from berth_cli.sandbox.replica import Replica
from state.connection import plain_client

BERTH, RELEASE, KUBE_SCHEDULER, CEILING = "berth", "release", "kube-scheduler", "ceiling"
KEY_PREFIX = "berth"


class Running(NamedTuple):
    pids: tuple[int, ...]
    """With their descendants, all the processes that it is charged for."""
    figures: Callable[[], Figures] = dict
    """What it has counted itself."""
    replica: Replica | None = None


def schedulers(options: Options) -> list[str]:
    return [subject for subject in options.subjects if subject != CEILING]


def against_release(results: Results, figure: str, case: str, **bound: float) -> Target:
    return Target(f"{case}: {figure}, times the release's", results.against(RELEASE, figure, case), **bound)


def berths(options: Options) -> list[str]:
    """For what only Berth does: this one, and the release if that is a subject."""
    return [BERTH, RELEASE] if RELEASE in options.subjects else [BERTH]


@contextlib.contextmanager
def scheduler(subject: str, sandbox: Sandbox, options: Options) -> Iterator[Running]:
    if subject == BERTH:
        with berth(sandbox, options) as running:
            yield running
    elif subject == RELEASE:
        with berth(sandbox, options, source=releases.exported(options.release)) as running:
            yield running
    else:
        with kube_scheduler(sandbox, "berth") as process:
            yield Running((process.pid,))


@contextlib.contextmanager
def berth(
    sandbox: Sandbox, options: Options, kubeconfig: Path | None = None, **settings: object
) -> Iterator[Running]:
    """`berth up` with Flower, on the sandbox's Redis."""

    def figures() -> Figures:
        # Not through `Store`, which would end the epoch of a release with an older schema.
        with plain_client(sandbox.redis_url) as redis:
            counts = redis.hgetall(f"{KEY_PREFIX}:{redis.hget(f'{KEY_PREFIX}:epoch', 'id')}:counts")
        assert counts, "the ledger keeps its counts elsewhere"
        return {"lost commits": int(counts.get("commits_lost", 0))}

    settings = options.settings | settings | {"redis_url": sandbox.redis_url, "key_prefix": KEY_PREFIX}
    replica = Replica(
        kubeconfig or sandbox.kubeconfig, sandbox.directory / "berth.log", flower=True, **settings
    )
    try:
        replica.wait_ready(timeout=600)
        yield Running((replica.pid, sandbox.redis.process.pid), figures, replica)
    except Exception as error:
        error.add_note("Berth's last lines:\n" + "\n".join(replica.output().splitlines()[-30:]))
        raise
    finally:
        replica.kill()
