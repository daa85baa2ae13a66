"""Flags that several commands share. Each overrides a setting, and is checked where the setting is."""

from typing import Annotated

from typer import Option

Kubeconfig = Annotated[str | None, Option(metavar="PATH", help="The kubeconfig to use. [KUBECONFIG]")]
Context = Annotated[str | None, Option(metavar="NAME", help="The kubeconfig context to use. [BERTH_CONTEXT]")]
RedisUrl = Annotated[
    str | None, Option(metavar="URL", help="Redis, for ledger and broker. [BERTH_REDIS_URL]")
]
SchedulerNames = Annotated[
    str | None,
    Option(metavar="NAMES", help="The schedulerNames to serve, comma-separated. [BERTH_SCHEDULER_NAMES]"),
]
Lanes = Annotated[
    str | None, Option(metavar="NAMES", help="The lanes to serve: ingest,decide,search,write. [BERTH_LANES]")
]
Workers = Annotated[str | None, Option(metavar="N", help="Processes for quick decisions. [BERTH_WORKERS]")]
HttpPort = Annotated[
    str | None, Option(metavar="PORT", help="The port of /readyz and /metrics. [BERTH_HTTP_PORT]")
]
FlowerPort = Annotated[str | None, Option(metavar="PORT", help="Flower's port. [BERTH_FLOWER_PORT]")]
LogLevel = Annotated[
    str | None, Option(metavar="LEVEL", help="debug, info, warning or error. [BERTH_LOG_LEVEL]")
]
