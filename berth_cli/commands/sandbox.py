"""`berth sandbox`: a local control plane, until stopped."""

from pathlib import Path
from typing import Annotated

from typer import Option

from berth_cli.sandbox import DEFAULT_VERSION


def sandbox(
    nodes: Annotated[
        int, Option(min=0, max=50_000, metavar="N", help="Nodes to create, each with 8 CPUs and 32Gi.")
    ] = 3,
    kubernetes_version: Annotated[
        str, Option(metavar="VERSION", help="A version that conda-forge has.")
    ] = DEFAULT_VERSION,
    address: Annotated[str, Option(metavar="IP", help="Where the API server listens.")] = "127.0.0.1",
    port: Annotated[
        int | None, Option(min=1, max=65535, metavar="N", help="Its port. By default, a free one.")
    ] = None,
    host: Annotated[
        str | None, Option(metavar="NAME", help="The name that clients use, for certificate and kubeconfig.")
    ] = None,
    write_kubeconfig: Annotated[
        Path | None, Option(metavar="PATH", help="Where to write the kubeconfig, which goes at the end.")
    ] = None,
) -> None:
    """Run a local Kubernetes API server and Redis, until stopped."""
    from berth_cli.sandbox.control_plane import Sandbox
    from berth_cli.sandbox.foreground import run_until_stopped

    plane = Sandbox(kubernetes_version, address=address, port=port, hosts=[host] if host else [])
    run_until_stopped(plane, nodes, host, write_kubeconfig)
