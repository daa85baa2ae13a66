"""A view's address. It has all that the view shows, filters and page included, so it can be shared."""

from typing import NamedTuple
from urllib.parse import quote, urlencode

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
    since: str = ""
    page: str = ""

    def __str__(self) -> str:
        path = ROOT if self.view == "room" else f"{ROOT}/{self.view}/{quote(self.target)}".removesuffix("/")
        query = urlencode({name: value for name in PARAMETERS if (value := getattr(self, name))})
        return f"{path}?{query}" if query else path

    def but(self, **changes: str) -> "Address":
        """On its first page, unless another is named."""
        return self._replace(**{"page": ""} | changes)


PARAMETERS = Address._fields[2:]


def address_of(ref: Ref) -> Address | None:
    return Address(ref.kind, ref.title) if ref.kind in (*KINDS, "node") else None
