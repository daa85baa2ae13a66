"""Reads a KubeSchedulerConfiguration. `berth.placement.profile` gives its plugins their meaning."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from berth.errors import FieldPath, Mistake, UserError
from berth.manifests.documents import Document, documents_in
from berth.manifests.files import File, read_files

API_VERSION = "kubescheduler.config.k8s.io/v1"
KIND = "KubeSchedulerConfiguration"
DEFAULT_SCHEDULER = "default-scheduler"
SCHEDULER_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,200}[a-z0-9])?")
_MOST_MIB = 1
_MOST_PROFILES = 100

Point = Literal[
    "multiPoint",
    "preEnqueue",
    "queueSort",
    "preFilter",
    "filter",
    "postFilter",
    "preScore",
    "score",
    "reserve",
    "permit",
    "preBind",
    "bind",
    "postBind",
]
"""kube-scheduler's extension points."""
Backoff = Annotated[int, Field(gt=0, le=10**9)]


class Section(BaseModel):
    """A part of the file. As for kube-scheduler, an unknown field is an error and null means unset."""

    model_config = ConfigDict(frozen=True, alias_generator=to_camel, extra="forbid")

    ignored: ClassVar[frozenset[str]] = frozenset()
    """Fields that kube-scheduler has here, and that mean nothing to Berth."""

    @model_validator(mode="before")
    @classmethod
    def _drop_unset(cls, raw: Any) -> Any:
        if not isinstance(raw, dict):
            return raw
        return {name: value for name, value in raw.items() if value is not None and name not in cls.ignored}

    @classmethod
    def read(cls, raw: object, path: FieldPath = ()) -> Self:
        """Raises `Mistake`."""
        try:
            return cls.model_validate(raw)
        except ValidationError as error:
            first = error.errors()[0]
        below = tuple(step for step in first["loc"] if step != "[key]")
        if first["loc"][-1:] == ("[key]",) and cls is _Configuration:
            raise Mistake(path + below, f"unknown extension point: use one of {', '.join(get_args(Point))}")
        causes = {
            "extra_forbidden": "unknown field",
            "missing": "it is required",
            "model_type": "expected a mapping",
            "dict_type": "expected a mapping",
            "tuple_type": "expected a list",
        }
        raise Mistake(path + below, causes.get(first["type"], first["msg"].removeprefix("Value error, ")))


class PluginRef(Section):
    name: str
    weight: int = Field(0, ge=0, lt=2**31)


class PluginSet(Section):
    enabled: tuple[PluginRef, ...] = ()
    disabled: tuple[PluginRef, ...] = ()


class PluginConfig(Section):
    name: str
    args: dict[str, Any] = {}


class ProfileConfig(Section):
    ignored = frozenset({"percentageOfNodesToScore"})

    scheduler_name: str = ""
    plugins: dict[Point, PluginSet | None] = {}
    plugin_config: tuple[PluginConfig, ...] = ()

    def at(self, point: Point) -> PluginSet:
        return self.plugins.get(point) or PluginSet()


class _Configuration(Section):
    ignored = frozenset(
        {
            "clientConnection",
            "delayCacheUntilActive",
            "enableContentionProfiling",
            "enableProfiling",
            "leaderElection",
            "parallelism",
            "percentageOfNodesToScore",
        }
    )

    api_version: str
    kind: str
    pod_initial_backoff_seconds: Backoff | None = None
    pod_max_backoff_seconds: Backoff | None = None
    profiles: tuple[ProfileConfig, ...] = Field((), max_length=_MOST_PROFILES)
    extenders: tuple[Any, ...] = ()


@dataclass(frozen=True)
class SchedulerConfig:
    text: str
    """The profiles alone, as a configuration in JSON. Files that differ only in layout have the same."""
    profiles: dict[str, ProfileConfig] = field(compare=False)
    """By scheduler name, in the file's order."""
    settings: dict[str, int] = field(compare=False)
    """Those of Berth's settings that the file gives."""
    document: Document = field(compare=False, repr=False)

    @property
    def path(self) -> str:
        return self.document.place.file.name

    def ignored_fields(self) -> Iterator[str]:
        raw = self.document.raw
        yield from sorted(_Configuration.ignored & raw.keys())
        for profile in raw.get("profiles") or ():
            yield from sorted(ProfileConfig.ignored & profile.keys())


def read_scheduler_config(path: str | os.PathLike[str]) -> SchedulerConfig:
    if os.path.isdir(path):
        raise UserError(f"BERTH_SCHEDULER_CONFIG={path} is a folder: name the file in it")
    return parse_scheduler_config(next(read_files([os.path.abspath(path)], _MOST_MIB)))


def parse_scheduler_config(file: File) -> SchedulerConfig:
    documents = list(documents_in(file))
    if not documents:
        raise UserError(f"{file.name} is empty: it must hold a {KIND}")
    document, *others = documents
    if others:
        raise file.mistake(others[0].place.line(), f"a second document: the file must hold one {KIND}")
    with document.blamed():
        for name, wanted in (("kind", KIND), ("apiVersion", API_VERSION)):
            if document.raw.get(name) != wanted:
                raise Mistake((name,), f"expected {wanted}")
        config = _Configuration.read(document.raw)
        if config.extenders:
            raise Mistake(("extenders",), "Berth calls no extenders: write a plugin, as in docs/profiles.md")
        profiles, settings = _by_name(config.profiles), _backoff(config)
    written = [
        profile.model_dump(by_alias=True, exclude_defaults=True) | {"schedulerName": name}
        for name, profile in sorted(profiles.items())
    ]
    whole = {"apiVersion": API_VERSION, "kind": KIND, "profiles": written}
    try:
        text = orjson.dumps(whole, option=orjson.OPT_SORT_KEYS).decode()
    except TypeError as error:
        raise UserError(f"{file.name}: a plugin's arguments cannot be used: {error}") from None
    return SchedulerConfig(text, profiles, settings, document)


def _by_name(profiles: tuple[ProfileConfig, ...]) -> dict[str, ProfileConfig]:
    by_name: dict[str, ProfileConfig] = {}
    for index, profile in enumerate(profiles or (ProfileConfig(),)):
        path = ("profiles", index, "schedulerName")
        if not profile.scheduler_name and len(profiles) > 1:
            raise Mistake(path, "each of several profiles needs a name")
        name = profile.scheduler_name or DEFAULT_SCHEDULER
        if not SCHEDULER_NAME.fullmatch(name):
            raise Mistake(path, "use lower-case letters, digits, '-' and '.'")
        if name in by_name:
            raise Mistake(path, f'"{name}" is the name of an earlier profile')
        by_name[name] = profile
    return by_name


def _backoff(config: _Configuration) -> dict[str, int]:
    first, most = config.pod_initial_backoff_seconds, config.pod_max_backoff_seconds
    if (first or 1) > (most or 10):
        raise Mistake(("podMaxBackoffSeconds",), f"it must be at least podInitialBackoffSeconds, {first}")
    given = {"pod_initial_backoff": first, "pod_max_backoff": most}
    return {name: seconds for name, seconds in given.items() if seconds}
