"""The `berth` command. A mistake in the set-up or the input ends as one line on stderr and exit status 2."""

import os
import sys
from typing import Annotated

import typer

from berth import __version__
from berth.errors import UserError
from berth.text import one_line
from berth_cli.commands import ask, completion, demo, roles, sandbox, up
from berth_cli.environment import drop_library_variables
from workers.collector import collect_seldom

app = typer.Typer(
    name="berth",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(up.up)
app.command()(ask.status)
app.command()(ask.nodes)
app.command()(ask.pods)
app.command()(ask.requests)
app.command()(ask.why)
app.command()(ask.history)
app.command()(ask.plan)
app.command()(ask.doctor)
app.command()(roles.watcher)
app.command()(roles.worker)
app.command()(roles.server)
app.command()(roles.flower)
app.command()(sandbox.sandbox)
app.command()(demo.demo)
app.command()(completion.completion)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"berth {__version__}")
        raise typer.Exit


@app.callback()
def berth(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Berth hands out room on a Kubernetes cluster to pods, VMs and ProvisioningRequests."""


def main() -> None:
    drop_library_variables()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start threads, and we fork
    collect_seldom()  # or a fifth of the time for imports would go to the collector
    try:
        app(prog_name="berth")
    except UserError as error:
        print(f"berth: {one_line(str(error))}", file=sys.stderr)
        sys.exit(2)
