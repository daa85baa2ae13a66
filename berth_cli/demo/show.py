"""Starts a sandbox and Berth, plays the scenes, and leaves nothing running however it ends."""

import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from berth.settings import Settings
from berth.text import one_line
from berth_cli.demo.stage import Finding, Scene, SceneFailed, Stage
from berth_cli.running import announced
from berth_cli.sandbox.client import Refused
from berth_cli.sandbox.control_plane import Sandbox
from berth_cli.sandbox.controller_manager import controller_manager
from berth_cli.sandbox.kubelet import JOB_SECONDS, Kubelet
from berth_cli.sandbox.provisioner import provisioner
from berth_cli.sandbox.replica import Replica

_LOG_LINES_SHOWN = 20


def run(scenes: Sequence[Scene], *, stay: bool) -> bool:
    """False if a scene failed or Berth ended. Being asked to stop is no failure."""
    console = Console(markup=False, highlight=False)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with ExitStack() as running:
            return _show(scenes, stay, console, running)
    except KeyboardInterrupt:
        console.print("Stopped. Nothing is left running.")
        return True


def _show(scenes: Sequence[Scene], stay: bool, console: Console, running: ExitStack) -> bool:
    findings: list[Finding] = []
    failure = ""
    columns = SpinnerColumn(), TextColumn("{task.description:<28}"), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console) as progress:
        bar = progress.add_task("", total=len(scenes) + 2, completed=-1)

        def step(title: str) -> None:
            progress.update(bar, description=title, advance=1)
            if not console.is_terminal:  # where the bar shows only at the end
                console.print(title)

        step("Starting a control plane")
        sandbox = running.enter_context(Sandbox())
        running.enter_context(Kubelet(sandbox.client, JOB_SECONDS))
        step("Starting Berth")
        settings = {name: value for scene in scenes for name, value in scene.settings.items()}
        log = sandbox.directory / "berth.log"
        berth = Replica(sandbox.kubeconfig, log, flower=stay, redis_url=sandbox.redis_url, **settings)
        running.callback(berth.kill)
        berth.wait_ready()
        for scene in scenes:
            step(scene.title)
            try:
                for finding in scene.play(Stage(sandbox.client, scene.name, berth.url)):
                    findings.append(finding)
            except (SceneFailed, Refused, OSError) as error:
                failure = f"{scene.title} failed: {error}"
                break
        else:
            progress.update(bar, description="Done", advance=1)
    console.print(_table(findings))
    if stay and not failure:
        running.enter_context(controller_manager(sandbox))
        running.enter_context(provisioner(sandbox.client))
        # Not `Settings(...)`, which would read the BERTH_* variables that the demo ignores.
        with announced(
            Settings.model_construct(kubeconfig=str(sandbox.kubeconfig), redis_url=sandbox.redis_url)
        ):
            _stay(sandbox, berth, console)
        failure = f"Berth ended with status {berth.exit_code}"
    if failure:
        lines = [
            "The end of Berth's log:",
            *berth.output().splitlines()[-_LOG_LINES_SHOWN:],
            f"berth: {failure}",
        ]
        Console(stderr=True).out(*map(one_line, lines), sep="\n", highlight=False)
    return not failure


def _table(findings: Sequence[Finding]) -> Table:
    table = Table("What happened", "Read back from the API server", show_lines=True)
    for finding in findings:
        table.add_row(Text(finding.subject, style="bold"), Text(one_line(finding.seen)))
    return table


def _stay(sandbox: Sandbox, berth: Replica, console: Console) -> None:
    """Returns only if Berth ends."""
    console.out(
        f"export KUBECONFIG={sandbox.kubeconfig}",
        "Then try: berth status, berth nodes, berth requests -A, berth why pod/NAME",
        f"kubectl: {sandbox.bin / 'kubectl'}",
        f"Flower:  {berth.flower_url}",
        f"Metrics: {berth.url}/metrics",
        f"Log:     {berth.log}",
        "Still running. Ctrl-C stops everything.",
        sep="\n",
    )
    while berth.exit_code is None:
        time.sleep(0.5)
