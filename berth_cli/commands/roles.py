"""`berth watcher`, `worker`, `server` and `flower`: one role each, for containers."""

from berth_cli import options


def watcher(
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    redis_url: options.RedisUrl = None,
    scheduler_names: options.SchedulerNames = None,
    log_level: options.LogLevel = None,
) -> None:
    """Follow the API server and feed its changes to the workers."""
    _run("watcher", **locals())


def worker(
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    redis_url: options.RedisUrl = None,
    scheduler_names: options.SchedulerNames = None,
    workers: options.Workers = None,
    log_level: options.LogLevel = None,
    lanes: options.Lanes = None,
) -> None:
    """Place pods and answer requests."""
    _run("worker", **locals())


def server(
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    redis_url: options.RedisUrl = None,
    scheduler_names: options.SchedulerNames = None,
    http_port: options.HttpPort = None,
    log_level: options.LogLevel = None,
) -> None:
    """Serve health, metrics and VM agents over HTTP."""
    _run("server", **locals())


def flower(
    redis_url: options.RedisUrl = None,
    flower_port: options.FlowerPort = None,
    log_level: options.LogLevel = None,
) -> None:
    """Show workers and tasks in a browser."""
    _run("flower", **locals())


def _run(role: str, **flags: str | None) -> None:
    from berth.settings import load_settings
    from workers.roles import run_alone

    run_alone(role, load_settings(**flags))
