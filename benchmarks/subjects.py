"""The schedulers under test. Each runs for the length of a `with` block, which begins when it is ready."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import Figures, Options
from berth_cli.sandbox.control_plane import Sandbox
from berth_cli.sandbox.kube_scheduler import kube_scheduler
from berth_cli.sandbox.replica import Replica
from state.connection import connect
from state.status import read_status
from state.store import Store

BERTH, KUBE_SCHEDULER, CEILING = "berth", "kube-scheduler", "ceiling"
KEY_PREFIX = "berth"


class Running(NamedTuple):
    pids: tuple[int, ...]
    """With their descendants, all the processes that it is charged for."""
    figures: Callable[[], Figures] = dict
    """What it has counted itself."""
    replica: Replica | None = None


def schedulers(options: Options) -> list[str]:
    return [subject for subject in options.subjects if subject != CEILING]


@contextlib.contextmanager
def scheduler(subject: str, sandbox: Sandbox, options: Options) -> Iterator[Running]:
    if subject == BERTH:
        with berth(sandbox, options) as running:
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
        with connect(sandbox.redis_url, KEY_PREFIX) as redis:
            return {"lost commits": read_status(Store(redis, KEY_PREFIX)).counts.get("commits_lost", 0)}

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
