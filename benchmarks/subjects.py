"""The schedulers under test. Each runs for the length of a `with` block, which begins when it is ready."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Options
from berth_cli.sandbox.control_plane import Sandbox
from berth_cli.sandbox.kube_scheduler import kube_scheduler
from berth_cli.sandbox.process import Process
from berth_cli.sandbox.replica import Replica

BERTH, KUBE_SCHEDULER, CEILING = "berth", "kube-scheduler", "ceiling"


def schedulers(options: Options) -> list[str]:
    return [subject for subject in options.subjects if subject != CEILING]


def scheduler(subject: str, sandbox: Sandbox, options: Options) -> contextlib.AbstractContextManager[Process]:
    return berth(sandbox, options) if subject == BERTH else kube_scheduler(sandbox, "berth")


@contextlib.contextmanager
def berth(
    sandbox: Sandbox, options: Options, kubeconfig: Path | None = None, **settings: object
) -> Iterator[Replica]:
    """`berth up` with Flower and its private Redis, all of which are among the process's descendants."""
    log = sandbox.directory / "berth.log"
    replica = Replica(kubeconfig or sandbox.kubeconfig, log, flower=True, **options.settings | settings)
    try:
        yield replica.wait_ready(timeout=600)
    except Exception as error:
        error.add_note("Berth's last lines:\n" + "\n".join(replica.output().splitlines()[-30:]))
        raise
    finally:
        replica.kill()
