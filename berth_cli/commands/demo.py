"""`berth demo`: Berth and a workload on a local control plane."""

from typing import Annotated

import typer


def demo(
    stay: Annotated[bool, typer.Option("--stay", help="Keep running afterwards, with Flower.")] = False,
) -> None:
    """Show Berth at work on a local control plane.

    It needs no cluster, and ignores KUBECONFIG and every BERTH_* setting.
    """
    from berth_cli.demo import scenes, show

    if not show.run(scenes.SCENES, stay=stay):
        raise typer.Exit(1)
