"""`berth sandbox`: a local cluster, until stopped."""

from pathlib import Path
from typing import Annotated

from typer import Option

from berth_cli.sandbox import DEFAULT_VERSION


def sandbox(
    up: Annotated[bool, Option("--up", help="Run Berth too, as the cluster's only scheduler.")] = False,
    nodes: Annotated[
        int | None,
        Option(
            min=0, max=50_000, metavar="N", help="Nodes to create, each with 8 CPUs and 32Gi. By default, 3."
        ),
    ] = None,
    cluster: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Copy the nodes in the output of `kubectl get nodes -o yaml` instead."),
    ] = None,
    kubernetes_version: Annotated[
        str, Option(metavar="VERSION", help="A version that conda-forge has.")
    ] = DEFAULT_VERSION,
    feature_gates: Annotated[
        list[str] | None, Option(metavar="NAME=true,...", help="For the API server and the controllers.")
    ] = None,
    runtime_config: Annotated[
        list[str] | None, Option(metavar="GROUP/VERSION=true,...", help="APIs to turn on or off.")
    ] = None,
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
    write_env: Annotated[
        Path | None, Option(metavar="PATH", help="Write the lines for other terminals there, to be sourced.")
    ] = None,
) -> None:
    """Run a local Kubernetes cluster with simulated nodes, and a Redis, until stopped."""
    from berth.errors import UserError
    from berth_cli.sandbox.control_plane import Sandbox
    from berth_cli.sandbox.foreground import run_until_stopped
    from berth_cli.sandbox.nodes import alike_nodes, saved_nodes

    if cluster and nodes is not None:
        raise UserError("--nodes and --cluster both say which nodes to create; give one of them")
    wanted = saved_nodes(cluster) if cluster else alike_nodes(3 if nodes is None else nodes)
    plane = Sandbox(
        kubernetes_version,
        flags=[f"--runtime-config={each}" for each in runtime_config or ()],
        feature_gates=feature_gates or (),
        address=address,
        port=port,
        hosts=[host] if host else [],
    )
    run_until_stopped(plane, wanted, up=up, host=host, kubeconfig=write_kubeconfig, env=write_env)
