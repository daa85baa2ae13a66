"""A terse, blocking client for a sandbox, which shares no code with the one that Berth schedules with.

So what the demo, the tests and the benchmarks read back does not depend on the code they judge.
Objects are plain dicts, addressed by kind and name. It may be used from several threads.
"""

import builtins
import contextlib
import http.client
import select
import ssl
from collections import deque
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import orjson

Manifest = dict[str, Any]

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
_DISCOVERY = f"{JSON};g=apidiscovery.k8s.io;as=APIGroupDiscoveryList;v="


class Refused(Exception):
    """The API server answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status
        self._message = message

    @property
    def cause(self) -> str:
        """The server's own sentence, without the JSON around it."""
        with contextlib.suppress(ValueError, KeyError):
            return str(orjson.loads(self._message[self._message.index("{") :])["message"])
        return self._message


class UnknownKind(LookupError):
    """The API server serves no such kind."""


class Client:
    def __init__(self, url: str, certificate: Path, token: str) -> None:
        self.url = url
        self.tls = ssl.create_default_context(cafile=certificate)
        self.headers = {"Authorization": f"Bearer {token}", "User-Agent": "berth-sandbox"}
        self._idle: deque[http.client.HTTPSConnection] = deque()
        self._kinds: dict[str, tuple[str, str, bool]] = {}

    def create(self, manifest: Manifest) -> Manifest:
        namespace = manifest["metadata"].get("namespace", "default")
        path = self.path(manifest["kind"], namespace=namespace, api_version=manifest["apiVersion"])
        return self.call("POST", path, manifest)

    def create_all(self, manifests: Iterable[Manifest]) -> builtins.list[Manifest]:
        """Create objects several at a time, so in no fixed order."""
        with ThreadPoolExecutor(8) as threads:
            return list(threads.map(self.create, manifests))

    def get(self, kind: str, name: str, namespace: str = "default") -> Manifest:
        return self.call("GET", self.path(kind, name, namespace))

    def find(self, kind: str, name: str, namespace: str = "default") -> Manifest | None:
        try:
            return self.get(kind, name, namespace)
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None

    def list(self, kind: str, namespace: str | None = None, **query: str) -> builtins.list[Manifest]:
        """List one namespace or all. `query` takes `labelSelector` and `fieldSelector`."""
        return list(self.call("GET", f"{self.path(kind, namespace=namespace)}?{urlencode(query)}")["items"])

    def patch(self, kind: str, name: str, changes: Manifest, namespace: str = "default") -> Manifest:
        """Apply a JSON merge patch: None removes a key, and a list replaces the old one."""
        return self.call("PATCH", self.path(kind, name, namespace), changes, MERGE_PATCH)

    def patch_status(self, kind: str, name: str, status: Manifest, namespace: str = "default") -> Manifest:
        return self.call(
            "PATCH", self.path(kind, f"{name}/status", namespace), {"status": status}, MERGE_PATCH
        )

    def delete(self, kind: str, name: str, namespace: str = "default", *, grace: int = 0) -> None:
        """Delete at once. With `grace`, a bound pod stays terminating until a kubelet finishes it."""
        self.call("DELETE", self.path(kind, name, namespace), {"gracePeriodSeconds": grace})

    def bind(self, pod: str, node: str, namespace: str = "default") -> None:
        binding = {"metadata": {"name": pod}, "target": {"kind": "Node", "name": node}}
        self.call("POST", self.path("Pod", f"{pod}/binding", namespace), binding)

    def path(
        self, kind: str, name: str = "", namespace: str | None = "default", api_version: str | None = None
    ) -> str:
        """The path of an object or, with no name, of its collection; by default in the preferred version."""
        if kind not in self._kinds:
            self._discover()
        if kind not in self._kinds:
            raise UnknownKind(kind)
        preferred, plural, namespaced = self._kinds[kind]
        version = api_version or preferred
        scope = f"/namespaces/{namespace}" if namespaced and namespace else ""
        return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}/{name}".rstrip("/")

    def call(self, method: str, path: str, body: object = None, content_type: str = JSON) -> Manifest:
        status, reply = self.send(method, path, body, {"Content-Type": content_type})
        if status >= 400:
            raise Refused(status, f"{method} {path}: {reply.decode(errors='replace')}")
        answer: Manifest = orjson.loads(reply)
        return answer

    def send(
        self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None
    ) -> tuple[int, bytes]:
        connection = self._idle_connection() or self.connect()
        try:
            payload = None if body is None else orjson.dumps(body)
            connection.request(method, path, payload, self.headers | (headers or {}))
            response = connection.getresponse()
            reply = response.read()
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        return response.status, reply

    def connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(urlsplit(self.url).netloc, context=self.tls, timeout=120)

    def close(self) -> None:
        while connection := self._idle_connection():
            connection.close()

    def _idle_connection(self) -> http.client.HTTPSConnection | None:
        with contextlib.suppress(IndexError):
            while connection := self._idle.pop():
                if connection.sock is not None:
                    # An idle connection has something to read only if the server closed it.
                    poller = select.poll()
                    poller.register(connection.sock, select.POLLIN)
                    if not poller.poll(0):
                        return connection
                connection.close()
        return None

    def _discover(self) -> None:
        for root in ("/api", "/apis"):
            _, reply = self.send("GET", root, headers={"Accept": f"{_DISCOVERY}v2,{_DISCOVERY}v2beta1"})
            for group in orjson.loads(reply)["items"]:
                for version in group["versions"]:
                    api_version = f"{group['metadata'].get('name', '')}/{version['version']}".lstrip("/")
                    for resource in version.get("resources", ()):
                        found = (api_version, resource["resource"], resource["scope"] == "Namespaced")
                        self._kinds.setdefault(resource.get("responseKind", {}).get("kind"), found)
