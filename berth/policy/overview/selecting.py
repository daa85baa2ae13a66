"""Label selectors as kubectl's `-l` takes them."""

import re

from berth.errors import UserError
from berth.model.selectors import Requirement, Selector

_WORD = r"[\w./-]"
_REQUIREMENT = re.compile(
    rf"""(?P<not>!\s*)?(?P<key>{_WORD}+)
    (?: \s*(?P<sign>==?|!=|<|>)\s*(?P<value>{_WORD}*)
      | \s+(?P<set>in|notin)\s*\((?P<values>[\w./,\s-]*)\) )?""",
    re.VERBOSE | re.ASCII,
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", "<": "Lt", ">": "Gt"}
_LONGEST = 4096


def parse_selector(text: str) -> Selector:
    if len(text) > _LONGEST:
        raise UserError(f"a label selector may have {_LONGEST:,} characters, and this one has {len(text):,}")
    terms = re.split(r",(?![^(]*\))", text) if text.strip() else []
    return Selector(match_expressions=tuple(_requirement(term.strip()) for term in terms))


def _requirement(term: str) -> Requirement:
    found = _REQUIREMENT.fullmatch(term)
    operator = found and (found["sign"] or found["set"])
    if not found or (found["not"] and operator):
        raise UserError(f'"{term}" is not a label selector such as a=b, a!=b, a, !a or a in (b,c)')
    if not operator:
        return Requirement(key=found["key"], operator="DoesNotExist" if found["not"] else "Exists")
    if operator in ("<", ">") and not found["value"].isdecimal():
        raise UserError(f'the label selector "{term}" needs a whole number after {operator}')
    values = (found["values"] or found["value"] or "").split(",")
    return Requirement(key=found["key"], operator=_OPERATORS[operator], values=tuple(map(str.strip, values)))
