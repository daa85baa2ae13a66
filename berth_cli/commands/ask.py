"""`berth status`, `nodes`, `pods`, `requests`, `why`, `history`, `plan` and `doctor`. They change nothing."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from berth_cli import options
from berth_cli.commands.completion import complete_target

if TYPE_CHECKING:
    from berth.settings import Settings


class Form(StrEnum):
    table = "table"
    wide = "wide"
    json = "json"
    yaml = "yaml"


Output = Annotated[
    Form, Option("-o", "--output", metavar="FORM", show_default=False, help="json, yaml, or wide for more.")
]
Namespace = Annotated[
    str | None,
    Option("-n", "--namespace", metavar="NAME", help="By default, that of the kubeconfig's context."),
]
Names = Annotated[list[str] | None, Argument(metavar="[NAME]...", help="Only these.")]
Everywhere = Annotated[bool, Option("-A", "--all-namespaces", help="Those of every namespace.")]
Labels = Annotated[
    str,
    Option("-l", "--selector", metavar="LABELS", show_default=False, help="Only those with these labels."),
]


def status(
    output: Output = Form.table,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    redis_url: options.RedisUrl = None,
) -> None:
    """Show the gate, processes, stream lag and queues.

    Exits 0 if Berth is ready, 1 if it is not, and 2 if there is none to ask.
    """
    from berth_cli.ask.status import run

    raise Exit(0 if run(_settings(kubeconfig, context, redis_url), output) else 1)


def nodes(
    names: Names = None,
    labels: Labels = "",
    by: Annotated[
        str | None, Option(metavar="WHAT", help="Totals by namespace, by pool, or by any node label.")
    ] = None,
    output: Output = Form.table,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    redis_url: options.RedisUrl = None,
) -> None:
    """Show each node's room, and who holds a named one."""
    from berth_cli.ask.nodes import run

    run(_settings(kubeconfig, context, redis_url), names or (), labels, by, output)


def pods(
    names: Names = None,
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    labels: Labels = "",
    output: Output = Form.table,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    redis_url: options.RedisUrl = None,
) -> None:
    """List what waits for room, in order, and why.

    Alike pods are one row. Gangs, ProvisioningRequests and growing VMs are in the same line.
    """
    from berth_cli.ask.pods import run

    run(_settings(kubeconfig, context, redis_url), names or (), namespace, everywhere, labels, output)


def requests(
    names: Names = None,
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    output: Output = Form.table,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    redis_url: options.RedisUrl = None,
) -> None:
    """List ProvisioningRequests, their slots and next retry."""
    from berth_cli.ask.requests import run

    run(_settings(kubeconfig, context, redis_url), names or (), namespace, everywhere, output)


def why(
    target: Annotated[
        list[str],
        Argument(
            metavar="TYPE/NAME",
            help="The type is pod, job, gang, podgroup, provreq or vm.",
            autocompletion=complete_target,
        ),
    ],
    namespace: Namespace = None,
    output: Output = Form.table,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    redis_url: options.RedisUrl = None,
) -> None:
    """Say why something waits, and what would let it in."""
    from berth_cli.ask.why import run

    run(_settings(kubeconfig, context, redis_url), "/".join(target), namespace, output)


def history(
    target: Annotated[
        list[str] | None,
        Argument(metavar="[TYPE/NAME]", help="Only this pod, job, gang, provreq, workload, vm or node."),
    ] = None,
    namespace: Namespace = None,
    everywhere: Annotated[bool, Option("-A", "--all-namespaces", help="Of every namespace.")] = False,
    topic: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Only these: booking,gang,preemption,order,migration,rebuild."),
    ] = None,
    since: Annotated[
        str | None,
        Option("--since", "--since-time", metavar="WHEN", help="An age such as 12h, or an RFC 3339 time."),
    ] = None,
    until: Annotated[str | None, Option(metavar="WHEN", help="The same, for the other end.")] = None,
    tail: Annotated[int, Option(metavar="N", min=-1, max=10**9, help="The newest N, or with -1 all.")] = 200,
    output: Output = Form.table,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    redis_url: options.RedisUrl = None,
) -> None:
    """List what Berth decided, also for objects that are gone."""
    from berth_cli.ask.history import run

    run(
        _settings(kubeconfig, context, redis_url),
        "/".join(target or ()),
        namespace=namespace,
        everywhere=everywhere,
        topics=topic or (),
        since=since,
        until=until,
        tail=tail,
        form=output,
    )


def plan(
    files: Annotated[
        list[str],
        Option(
            "-f", "--filename", metavar="FILE", help="Manifests: a file, a folder, or - for standard input."
        ),
    ],
    recursive: Annotated[bool, Option("-R", "--recursive", help="Read subfolders too.")] = False,
    cluster: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Work offline, on the output of `kubectl get nodes,pods -A -o yaml`."),
    ] = None,
    namespace: Namespace = None,
    output: Output = Form.table,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Say whether workloads would fit, and where.

    It reads Kubernetes' own workloads, those of JobSet, LeaderWorkerSet, Kubeflow and KubeRay, VMs and
    ProvisioningRequests, as YAML or JSON, and counts the nodes that are missing.

    Exits 0 if all fits, 1 if not, and 2 on a mistake or on pods that it cannot count.
    """
    from berth.settings import load_settings
    from berth_cli.ask.plan import run

    settings = load_settings() if cluster else _settings(kubeconfig, context, None)
    raise Exit(0 if run(settings, files, cluster or (), namespace, output, recursive=recursive) else 1)


def doctor(
    user: Annotated[
        str | None,
        Option(
            "--as", metavar="USER", help="Whose permissions to check: system:serviceaccount:NAMESPACE:NAME."
        ),
    ] = None,
    output: Output = Form.table,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    redis_url: options.RedisUrl = None,
) -> None:
    """Check the cluster and Redis, and give each fault's cure.

    Exits 0 if no check fails, and 1 if one does.
    """
    from berth_cli.ask.doctor import run

    raise Exit(0 if run(_settings(kubeconfig, context, redis_url), user, output) else 1)


def _settings(kubeconfig: str | None, context: str | None, redis_url: str | None) -> "Settings":
    from berth_cli.ask.site import find_settings

    return find_settings(kubeconfig=kubeconfig, context=context, redis_url=redis_url)
