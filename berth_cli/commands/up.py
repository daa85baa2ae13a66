"""`berth up`: every role under one supervisor."""

from typing import Annotated

import typer

from berth_cli import options


def up(
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    redis_url: options.RedisUrl = None,
    scheduler_names: options.SchedulerNames = None,
    workers: options.Workers = None,
    http_port: options.HttpPort = None,
    flower_port: options.FlowerPort = None,
    log_level: options.LogLevel = None,
    shadow: Annotated[
        bool | None,
        typer.Option("--shadow", help="Write nothing, and report where Berth would differ. [BERTH_SHADOW]"),
    ] = None,
    no_flower: Annotated[bool, typer.Option("--no-flower", help="Run without Flower.")] = False,
) -> None:
    """Run every role, until stopped.

    A second `berth up` on the same Redis is a second replica. With no Redis named, it starts a private one.
    """
    flags = {name: value for name, value in locals().items() if name != "no_flower"}
    from berth.settings import load_settings

    settings = load_settings(**flags)
    from berth_cli.running import announced
    from berth_cli.sandbox.redis_server import RedisServer
    from workers import roles

    wanted = [role for role in roles.ROLES if not (no_flower and role == "flower")]
    roles.check(wanted, settings)
    if settings.redis_url:
        roles.run_together(wanted, settings)
        return
    with RedisServer() as redis:

        def keep_redis_running() -> None:
            if not redis.running:
                redis.start()

        settings = settings.model_copy(update={"redis_url": redis.url})
        with announced(settings):
            roles.run_together(wanted, settings, keep_redis_running)
