"""`berth completion`, and the names that it offers."""

from contextlib import suppress
from enum import StrEnum
from typing import Annotated

import typer
from typer._completion_classes import completion_init
from typer._completion_shared import get_completion_script

from berth.errors import UserError

# Typer does this only along with its own flags, one of which edits the user's shell profile.
completion_init()

_TYPES = ("pod/", "provreq/", "vm/", "job/", "gang/", "podgroup/")


class Shell(StrEnum):
    bash = "bash"
    zsh = "zsh"
    fish = "fish"
    powershell = "powershell"


def completion(shell: Annotated[Shell, typer.Argument(metavar="SHELL", help=f"{', '.join(Shell)}.")]) -> None:
    """Print a shell's completion script.

    To use it now: source <(berth completion bash)
    """
    typer.echo(get_completion_script(prog_name="berth", complete_var="_BERTH_COMPLETE", shell=shell))


def complete_target(ctx: typer.Context, incomplete: str) -> list[str]:
    word, slash, _ = incomplete.partition("/")
    if not slash:
        return list(_TYPES)
    from berth_cli.ask.site import cluster_of, find_settings, namespace_of
    from berth_cli.ask.why import names_of

    flags = {name: ctx.params.get(name) for name in ("kubeconfig", "context")}
    with suppress(UserError), cluster_of(find_settings(**flags)) as api:
        return [
            f"{word}/{name}" for name in names_of(api, word, namespace_of(api, ctx.params.get("namespace")))
        ]
    return []
