"""A view's address. It has all that the view shows, filters and page included, so it can be shared."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote, urlencode

from berth.errors import UserError
from berth.model.history import Topic
from berth.policy.overview.names import KINDS, Ref

ROOT = "/cluster"


class Address(NamedTuple):
    view: str = "room"
    target: str = ""
    """The rest of the path: a node's name, or an object's namespace and name."""
    q: str = ""
    namespace: str = ""
    kind: str = ""
    resource: str = ""
    by: str = ""
    group: str = ""
    selector: str = ""
    topic: str = ""
    until: str = ""
    page: str = ""

    def __str__(self) -> str:
        # A gang's name may have slashes, which a browser would resolve.
        steps = self.target.split("/", 2 if self.view == "history" else 1) if self.target else []
        path = "/".join([ROOT, self.view, *(quote(step, safe="") for step in steps)])
        path = ROOT if self.view == "room" else path
        query = urlencode({name: value for name in PARAMETERS if (value := getattr(self, name))})
        return f"{path}?{query}" if query else path

    def but(self, **changes: str) -> "Address":
        """On its first page, unless another is named."""
        return self._replace(**{"page": ""} | changes)


PARAMETERS = Address._fields[2:]
_CHOICES = {"kind": KINDS, "topic": tuple(Topic)}


def read_address(view: str, target: str, query: Mapping[str, str]) -> Address:
    """A filter that is mistyped is refused, since the view would otherwise seem to obey it."""
    for name, value in query.items():
        if name not in PARAMETERS:
            raise UserError(f'"{name}" is no parameter: choose from {", ".join(PARAMETERS)}')
        if value and value not in _CHOICES.get(name, (value,)):
            raise UserError(f'{name} is "{value}": choose from {", ".join(_CHOICES[name])}')
        if value and name == "page" and not value.isdecimal():
            raise UserError(f'page is "{value}": write a whole number')
    return Address(view, target, **query)


def address_of(ref: Ref) -> Address | None:
    """Of a Job or a Workload, the page has only the history."""
    if ref.kind in (*KINDS, "node"):
        return Address(ref.kind, ref.title)
    return history_of(ref) if ref.namespace else None


def history_of(ref: Ref) -> Address:
    return Address("history", f"{ref.kind}/{ref.namespace}/{ref.name}")
