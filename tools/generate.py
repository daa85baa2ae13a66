"""Rewrites the files that are derived from the source: `python -m tools.generate`."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, get_args, get_origin

import yaml
from pydantic.fields import FieldInfo

from berth.kube.permissions import GANG_ORDERS, permissions, rbac_rules
from berth.settings import Settings

ROOT = Path(__file__).parents[1]

_PAGE_HEAD = """\
# Settings

<!-- Generated from berth/settings.py by `python -m tools.generate`. -->

Every setting is an environment variable, and the usual ones are flags too. A flag overrides its variable,
and an empty variable counts as unset. A bad value stops Berth at the start, with a line that names it.
Give all replicas the same settings. In the Helm chart, `BERTH_WORKERS=4` is `settings: {workers: 4}`.

| Variable | Default | Meaning |
|---|---|---|
"""


def settings_page() -> str:
    return _PAGE_HEAD + "".join(
        f"| `BERTH_{name.upper()}` | {_default(field)} | {_meaning(field)} |\n"
        for name, field in Settings.model_fields.items()
    )


def chart_data() -> str:
    # The sandbox's provider invents nodes, which no real cluster should allow.
    providers = [each for each in get_args(Settings.model_fields["provider"].annotation) if each != "sandbox"]
    data = {
        "settings": sorted(Settings.model_fields),
        "shadowRules": rbac_rules(permissions(Settings.model_construct(shadow=True))),
        "rules": {
            provider: rbac_rules(permissions(Settings.model_construct(provider=provider)))
            for provider in providers
        },
        "gangOrderRules": rbac_rules(GANG_ORDERS),
    }
    head = "# Generated from berth/settings.py and berth/kube/permissions.py by `python -m tools.generate`.\n"
    return head + yaml.safe_dump(data, default_flow_style=None, sort_keys=False, width=110)


FILES: dict[str, Callable[[], str]] = {
    "docs/settings.md": settings_page,
    "deploy/helm/berth/generated.yaml": chart_data,
}


def _default(field: FieldInfo) -> str:
    value = field.default
    if isinstance(value, bool):
        value = str(value).lower()
    elif isinstance(value, tuple):
        value = ",".join(map(str, value))
    return "" if value in (None, "") else f"`{value}`"


def _meaning(field: FieldInfo) -> str:
    text = field.description or ""
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    if not all(choice in text for choice in choices):
        text += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
    return text.replace("|", "\\|")


if __name__ == "__main__":
    for path, make in FILES.items():
        (ROOT / path).write_text(make())
