"""Label and node selectors. They are hashable, so that equal ones share their cached results."""

import re
from collections.abc import Mapping
from itertools import islice
from typing import Any, Self

from pydantic import model_validator

from berth.model.base import Part, Raw
from berth.model.limits import MOST_SELECTOR_REQUIREMENTS

_INT64 = re.compile(r"[+-]?[0-9]{1,19}")


class Requirement(Part):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value, or no such label, meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if len(self.values) == 1:
                have, bound = _integer(value), _integer(self.values[0])
                if have is not None and bound is not None:
                    return have > bound if self.operator == "Gt" else have < bound
        return False


class Selector(Part):
    """A label selector, with `matchLabels` folded into its requirements. An empty one matches all."""

    match_expressions: tuple[Requirement, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _fold_labels(cls, raw: Any) -> Any:
        if not isinstance(raw, dict) or not raw.get("matchLabels"):
            return raw
        equalities = [
            {"key": key, "operator": "In", "values": [value]}
            for key, value in sorted(raw["matchLabels"].items())
        ]
        return {"matchExpressions": equalities + list(raw.get("matchExpressions") or ())}

    @classmethod
    def shortened(cls, raw: Raw) -> Self:
        """For a selector that no hard rule reads. One that is too long loses its last requirements."""
        labels = dict(islice((raw.get("matchLabels") or {}).items(), MOST_SELECTOR_REQUIREMENTS))
        expressions = (raw.get("matchExpressions") or [])[: MOST_SELECTOR_REQUIREMENTS - len(labels)]
        return cls.model_validate({"matchLabels": labels, "matchExpressions": expressions})

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(each.accepts(labels.get(each.key)) for each in self.match_expressions)


class NodeTerm(Part):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Part):
    """Matches a node that meets any one of its terms."""

    node_selector_terms: tuple[NodeTerm, ...] = ()


def _integer(text: str | None) -> int | None:
    if text is None or not _INT64.fullmatch(text):
        return None
    return int(text) if -(2**63) <= int(text) < 2**63 else None
