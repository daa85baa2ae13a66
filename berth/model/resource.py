"""A kind of API object, and where the API server keeps it."""

from typing import NamedTuple
from urllib.parse import quote


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool

    @property
    def group_path(self) -> str:
        """Where discovery lists this kind."""
        return f"/apis/{self.api_version}" if "/" in self.api_version else f"/api/{self.api_version}"

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        """The path of the collection, of one object, or of its subresource."""
        path = self.group_path
        if namespace and self.namespaced:
            path += f"/namespaces/{quote(namespace, safe='')}"
        path += f"/{self.plural}"
        if name:
            path += f"/{quote(name, safe='')}"
        if subresource:
            path += f"/{quote(subresource, safe='')}"
        return path
