"""Reads the JSON config file of Neon's scheduler as Berth's settings."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator
from pydantic.alias_generators import to_camel

from berth.errors import UserError
from berth.text import one_line

_LARGEST_FILE = 1 << 20

Share = Annotated[float, Field(ge=0, le=1)]


class _Section(BaseModel):
    """A key that is left out leaves its setting alone."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", strict=True)

    @field_validator("*")
    @classmethod
    def _is_not_null(cls, value: object, info: ValidationInfo) -> object:
        if value is None and info.field_name not in ("ignored_namespaces", "node_metric_labels"):
            raise ValueError("give a value or leave the key out")
        return value


class _Scoring(_Section):
    min_usage_score: Share | None = None
    max_usage_score: Share | None = None
    score_peak: Share | None = None
    randomize: bool | None = None


class _Config(_Section):
    watermark: float | None = Field(None, gt=0, le=1)
    scheduler_name: str | None = Field(None, pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")
    scoring: _Scoring | None = None
    ignored_namespaces: list[str] | None = None
    node_metric_labels: dict[str, str] | None = None
    # These tune machinery that Berth does not have.
    reconcile_workers: float | None = None
    startup_event_handling_timeout_seconds: float | None = None
    patch_retry_wait_seconds: float | None = None
    crud_timeout_seconds: float | None = Field(None, alias="k8sCRUDTimeoutSeconds")
    log_successive_failures_threshold: float | None = None


def neon_settings(path: Path) -> dict[str, object]:
    """The settings that the file gives. As for Neon, an unknown key is an error."""
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise ValueError("it is over 1 MiB")
        fields = json.loads(content, object_pairs_hook=_without_repeats)
        if not isinstance(fields, dict):
            raise ValueError("it must hold one JSON object")
        config = _Config.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        cause = (
            "unknown key"
            if first["type"] == "extra_forbidden"
            else first["msg"].removeprefix("Value error, ")
        )
        raise _unusable(path, f"{'.'.join(map(str, first['loc']))}: {cause}") from None
    except json.JSONDecodeError as error:
        found = error.doc[error.pos :].partition("\n")[0][:40]
        cause = (
            f"{error}, at {found!r}" if found else str(error) if error.doc.strip() else "the file is empty"
        )
        raise _unusable(path, f"it is not JSON: {cause}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise _unusable(path, getattr(error, "strerror", None) or str(error)) from None
    scoring = config.scoring or _Scoring()
    settings = {
        "scheduler_names": config.scheduler_name,
        "vm_watermark": config.watermark,
        "vm_score_empty": scoring.min_usage_score,
        "vm_score_full": scoring.max_usage_score,
        "vm_score_peak": scoring.score_peak,
        "vm_score_randomize": scoring.randomize,
        "ignored_namespaces": config.ignored_namespaces,
        "node_metric_labels": config.node_metric_labels,
    }
    return {name: value for name, value in settings.items() if value is not None}


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"{key}: given twice")
        fields[key] = value
    return fields


def _unusable(path: Path, cause: str) -> UserError:
    return UserError(one_line(f"cannot use BERTH_NEON_CONFIG={path}: {cause}"))
