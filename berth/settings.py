"""Every setting, read from `BERTH_*` variables. Each field's description is its manual entry."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    InstanceOf,
    PlainSerializer,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from berth.errors import UserError
from berth.neon_config import Share, neon_settings
from berth.scheduler_config import SCHEDULER_NAME, SchedulerConfig, read_scheduler_config
from berth.sentinel_url import read_sentinel_url


class Lane(StrEnum):
    """A Celery queue with processes of its own, so that no sort of work can block another."""

    INGEST = "ingest"
    DECIDE = "decide"
    SEARCH = "search"
    WRITE = "write"


def _split(value: object) -> object:
    if isinstance(value, str):
        return tuple(part.strip() for part in value.split(",") if part.strip())
    return value


def _split_weights(value: object) -> object:
    parts = _split(value)
    if not isinstance(value, str) or not isinstance(parts, tuple):
        return value
    if not all(_WEIGHTED_RESOURCE.fullmatch(part) for part in parts):
        raise ValueError("write resource=weight, with weights from 1 to 100, as in nvidia.com/gpu=10,cpu=1")
    return [(name, weight or 1) for name, _, weight in (part.partition("=") for part in parts)]


def _are_scarce(names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if name in ("cpu", "memory", "pods", "ephemeral-storage") or not _RESOURCE_OR_CLASS.fullmatch(name):
            raise ValueError(
                f"{name[:80]!r}: name extended resources such as nvidia.com/gpu, or DeviceClasses"
            )
    return tuple(dict.fromkeys(names))


def _split_metric_labels(value: object) -> object:
    parts = _split(value)
    if isinstance(value, str) and isinstance(parts, tuple):
        value = dict(part.partition("=")[::2] for part in parts)
    if not isinstance(value, dict):
        return value
    for name, key in value.items():
        if not key or not re.fullmatch(r"(?!__|node$|field$)[a-zA-Z_][a-zA-Z0-9_]*", name):
            raise ValueError(f"{name!r}: write metric_label=node-label; `node` and `field` are taken")
    return sorted(value.items())


MetricLabels = Annotated[tuple[tuple[str, str], ...], NoDecode, BeforeValidator(_split_metric_labels)]
Weights = Annotated[tuple[tuple[str, int], ...], NoDecode, BeforeValidator(_split_weights)]
Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]
ScarceResources = Annotated[Names, Field(max_length=16), AfterValidator(_are_scarce)]
ConfigFile = Annotated[InstanceOf[SchedulerConfig], PlainSerializer(lambda config: config.path)]
Port = Annotated[int, Field(ge=1, le=65535)]
Seconds = Annotated[float, Field(gt=0, le=10**9)]
SecondsOrOff = Annotated[float, Field(ge=0, le=10**9)]

_WEIGHTED_RESOURCE = re.compile(
    r"(cpu|memory|ephemeral-storage|hugepages-\w+|[a-z0-9.-]+/[\w.-]+)(=([1-9][0-9]?|100))?", re.ASCII
)
_RESOURCE_OR_CLASS = re.compile(
    r"(?!hugepages-|.*\.\.)[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?(/[^\W_]([\w.-]{0,251}[^\W_])?)?", re.ASCII
)
_UNESCAPED_LOGIN = re.compile(r"[a-z+]+://[^/?#]*:[^/?#]*([/?#][^=]*|[][\s][^/?#]*)@")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="BERTH_", frozen=True, env_ignore_empty=True)

    # Shadow mode
    shadow: bool = Field(
        False, description="Write nothing to the cluster, and report where Berth would differ."
    )
    shadow_grace: Seconds = Field(15, description="Seconds that a difference must last to be reported.")

    # Connections
    kubeconfig: str | None = Field(None, description="Kubeconfig to use instead of `KUBECONFIG`.")
    context: str | None = Field(None, description="Kubeconfig context to use instead of the current one.")
    redis_url: str | None = Field(
        None, repr=False, description="The ledger and broker. Unset, `berth up` starts a private Redis."
    )
    key_prefix: str = Field(
        "berth",
        pattern=r"^[A-Za-z0-9_.-]{1,64}$",
        description="Starts every Redis key: one for each cluster on a Redis. Shadow mode adds `.shadow`.",
    )

    # Processes
    workers: int = Field(
        2,
        ge=1,
        le=256,
        description="A worker's processes for `decide`, beside one for each other lane. "
        "Without `decide`, its processes for each lane.",
    )
    lanes: Annotated[tuple[Lane, ...], NoDecode, BeforeValidator(_split)] = Field(
        tuple(Lane), min_length=1, description="The lanes that a worker serves, comma-separated."
    )
    http_address: str = Field(
        "127.0.0.1", description="Where the HTTP server listens. `::` is everywhere, on IPv4 too."
    )
    http_port: Port = Field(10299, description="Port of `/readyz`, `/healthz`, `/metrics` and VM agents.")
    flower_address: str = Field("127.0.0.1", description="Where Flower listens, likewise.")
    flower_port: Port = Field(5555, description="Flower's port.")
    flower_auth: str | None = Field(None, repr=False, description="Flower's `user:password`.")
    flower_password_file: Path | None = Field(
        None, description="File with Flower's password, generated at first start."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="Least level logged.")
    log_format: Literal["text", "json"] = Field("text", description="Log lines as text or as JSON.")

    # Pods
    scheduler_names: Names = Field(
        ("berth",), min_length=1, description="The `schedulerName` values that Berth serves, comma-separated."
    )
    scheduler_config: Annotated[ConfigFile | None, NoDecode] = Field(
        None, description="A `KubeSchedulerConfiguration` file. Its profiles' names are served too."
    )
    yield_to_kube_scheduler: bool = Field(
        True, description="Leave the pods of `default-scheduler` alone while kube-scheduler holds its Lease."
    )
    batch_size: int = Field(256, ge=1, le=2000, description="Most pods decided and committed at once.")
    bin_packing: Weights = Field(
        (), description="Fill nodes one by one, by these resources and weights: `nvidia.com/gpu=10,cpu=1`."
    )
    scarce_resources: ScarceResources = Field(
        (), description="Resources or DeviceClasses that placement avoids stranding: `nvidia.com/gpu`."
    )
    pod_initial_backoff: Seconds = Field(1, description="Seconds before a failed write is tried again.")
    pod_max_backoff: Seconds = Field(10, description="Longest such delay, also of a gang, in seconds.")
    volume_bind_timeout: Seconds = Field(
        600, description="Seconds that a pod keeps its node while its volumes are bound or provisioned."
    )
    sweep_interval: SecondsOrOff = Field(
        300, description="Seconds between safety sweeps, which retry every parked pod. 0 turns them off."
    )

    # ProvisioningRequests
    own_classes_only: bool = Field(
        False,
        description="Answer only `check-capacity.berth` and `atomic-scale-up.berth`, beside an autoscaler.",
    )
    processor_instance: str = Field("", description="Answer only requests with this `processorInstance`.")
    request_initial_backoff: Seconds = Field(
        60, description="Seconds before a request that missed is retried."
    )
    request_max_backoff: Seconds = Field(600, description="Longest such delay, in seconds.")
    template_wait: SecondsOrOff = Field(
        60, description="Seconds that a request waits for a missing template."
    )
    request_wait: SecondsOrOff = Field(1, description="Seconds that a consumer waits for a missing request.")
    extended_resource_toleration: bool = Field(
        False,
        description="The API server runs ExtendedResourceToleration, as on GKE: "
        "templates tolerate the taints named after the extended resources that they request.",
    )
    booking_duration: Seconds = Field(600, description="Seconds that a booking waits for its pods.")
    booking_max_duration: Seconds = Field(86400, description="Cap on a request's `BookingSeconds`.")
    replacement_wait: SecondsOrOff = Field(
        600, description="Seconds that a lost consumer's or gang member's room is kept. 0 keeps none."
    )
    booking_record_delay: SecondsOrOff = Field(
        2, description="Seconds that a status write may wait if it only notes consumers that came or went."
    )
    booking_grace: SecondsOrOff = Field(
        70, description="Seconds that a booking waits for lost room to return, if it cannot be replaced."
    )
    preempt_bookings: bool = Field(
        False, description="Let a higher priority displace a booking whose pods have not come."
    )
    request_expiry: Seconds = Field(604800, description="Seconds after which an unprovisioned request fails.")
    request_retention: Seconds = Field(
        604800, description="Seconds after which a failed or expired request is deleted."
    )
    keep_room_after: Seconds = Field(
        300, description="Seconds that a request or gang waits before freed room is kept."
    )
    keep_room_for: SecondsOrOff = Field(300, description="Seconds that room is then kept. 0 keeps none.")
    keep_room_for_preemptor: SecondsOrOff = Field(
        60, description="Seconds that room is kept for a Workload after Kueue has evicted for it."
    )

    # Scale-up
    provider: Literal["none", "cluster-api", "placeholders", "sandbox"] = Field(
        "none", description="Who adds nodes: `none`, `cluster-api`, `placeholders` or `sandbox`."
    )
    scale_up_gangs: bool = Field(
        False, description="Have the provider add nodes for a complete gang that does not fit."
    )
    cluster_name: str = Field(
        "", description="The Cluster API cluster whose groups may be resized: `name` or `namespace/name`."
    )
    startup_taints: Names = Field(
        (), description="Keys of taints that new nodes lose by themselves, beside the well-known ones."
    )
    node_provision_time: Seconds = Field(900, description="Seconds that ordered nodes have to become Ready.")
    node_group_backoff: Seconds = Field(
        300, description="Seconds that a group rests after a first failed order. It grows to six times that."
    )
    placeholder_image: str = Field(
        "rancher/mirrored-pause:3.6", description="The image of placeholder pods: any that only sleeps."
    )

    # VMs
    neon_config: Path | None = Field(
        None, description="The JSON config file of Neon's scheduler. Variables and flags override it."
    )
    ignored_namespaces: Names = Field(
        (), description="Namespaces of placeholder pods, which VMs' growth, scores and migration overlook."
    )
    vm_watermark: float = Field(0.9, gt=0, le=1, description="Share of a node past which VMs are moved off.")
    max_migrations: int = Field(5, ge=0, le=1000, description="Most migrations at once. 0 starts none.")
    migration_backoff: Seconds = Field(5, description="Seconds that a VM rests after a first failed move.")
    vm_score_empty: Share = Field(0.5, description="A runner pod's liking for an empty node, from 0 to 1.")
    vm_score_full: Share = Field(0, description="Its liking for a full node.")
    vm_score_peak: Share = Field(0.8, description="The load that it likes best.")
    vm_score_randomize: bool = Field(False, description="Draw each node's score from 1 up to that liking.")
    node_metric_labels: MetricLabels = Field(
        (), description="Node labels on Neon's gauges: `zone=topology.kubernetes.io/zone`, comma-separated."
    )

    # Leases
    lease_namespace: str = Field("kube-system", description="Namespace of Berth's Leases.")
    lease_duration: int = Field(
        10, ge=2, le=600, description="Seconds that a Lease, a watch or a batch stays with a silent owner."
    )
    write_timeout: int = Field(
        5, ge=1, le=60, description="Seconds that the API server may spend on a write."
    )

    @model_validator(mode="before")
    @classmethod
    def _add_files(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("neon_config"):
            given = neon_settings(Path(given["neon_config"])) | given
        if config := given.get("scheduler_config"):
            config = config if isinstance(config, SchedulerConfig) else read_scheduler_config(config)
            names: Any = _split(given.get("scheduler_names", cls.model_fields["scheduler_names"].default))
            given = given | {"scheduler_config": config, "scheduler_names": (*names, *config.profiles)}
            given = config.settings | given
        return given

    @field_validator("key_prefix")
    @classmethod
    def _keep_shadow_apart(cls, prefix: str, info: ValidationInfo) -> str:
        if info.data.get("shadow"):
            return prefix.removesuffix(".shadow") + ".shadow"
        return prefix

    @field_validator("scale_up_gangs")
    @classmethod
    def _has_provider(cls, is_on: bool, info: ValidationInfo) -> bool:
        if is_on and info.data.get("provider") == "none":
            raise ValueError("set BERTH_PROVIDER too")
        return is_on

    @field_validator("scheduler_names")
    @classmethod
    def _are_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not all(SCHEDULER_NAME.fullmatch(name) for name in names):
            raise ValueError("use lower-case letters, digits, '-' and '.'")
        return tuple(dict.fromkeys(names))

    @field_validator("redis_url")
    @classmethod
    def _is_redis_url(cls, url: str | None) -> str | None:
        if url and not read_sentinel_url(url) and not url.startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("start it with redis://, rediss://, unix:// or redis+sentinel://")
        if url and _UNESCAPED_LOGIN.match(url):  # errors would show the password, taken for a host or port
            raise ValueError("percent-encode any / ? # [ ] or space in its password")
        return url


def load_settings(**flags: Any) -> Settings:
    """The environment's settings, overridden by the flags that were given."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        cure = first["msg"].removeprefix("Value error, ")
        if not first["loc"]:
            raise UserError(f"the settings disagree: {cure}") from None
        name = str(first["loc"][0])
        given = str(first["input"])
        if name == "redis_url":
            given = re.sub(r"(?s)(^[a-z+]+://)?.*@", r"\1***@", given)  # miswritten, so its parts are unknown
        shown = "***" if name == "flower_auth" else masked(given)
        raise UserError(f"BERTH_{name.upper()}={shown!r} is not valid: {cure}") from None


def masked(text: str) -> str:
    """The text with the password of any URL in it hidden."""
    text = re.sub(r"((?://|^)[^/:\s]*):(?!//)\S*@", r"\1:***@", text)
    return re.sub(r"(?i)(password=)[^&\s]*", r"\1***", text)
