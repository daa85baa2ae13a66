"""A stand-in for every node's kubelet: bound pods start to run, and terminating pods go away."""

import contextlib
import http.client
import socket
import threading
from datetime import UTC, datetime
from typing import Self

import orjson

from berth_cli.sandbox.client import MERGE_PATCH, Client, Manifest, Refused

# From the cache as it is: a watch with no version fails whenever the newest write was to another kind.
_BOUND_PODS = "/api/v1/pods?watch=true&resourceVersion=0&fieldSelector=spec.nodeName!%3D"


class Kubelet:
    """Works on a thread for the length of a `with` block, and waits out an outage of the API server."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._stopping = threading.Event()
        self._socket: socket.socket | None = None
        self._thread = threading.Thread(target=self._run, name="kubelet", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        if self._socket is not None:
            with contextlib.suppress(OSError):
                # Not the TLS socket's own method, which would pull its state from under the reader.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
        self._thread.join()

    def end(self, pod: str, namespace: str = "default", phase: str = "Succeeded") -> None:
        self._client.patch_status("Pod", pod, {"phase": phase}, namespace)

    def _run(self) -> None:
        while not self._stopping.is_set():
            with contextlib.suppress(OSError, http.client.HTTPException, Refused, orjson.JSONDecodeError):
                self._watch()
            self._stopping.wait(0.2)

    def _watch(self) -> None:
        """Each watch begins with every bound pod, so whatever an earlier one missed is made up for."""
        with contextlib.closing(self._client.connect()) as connection:
            connection.request("GET", _BOUND_PODS, headers=self._client.headers)
            self._socket = connection.sock
            with connection.getresponse() as events:
                while not self._stopping.is_set() and (line := events.readline()):
                    event = orjson.loads(line)
                    if event.get("type") in ("ADDED", "MODIFIED"):
                        self._tend(event["object"])

    def _tend(self, pod: Manifest) -> None:
        metadata = pod["metadata"]
        path = self._client.path("Pod", metadata["name"], metadata["namespace"])
        try:
            if metadata.get("deletionGracePeriodSeconds"):
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
                self._client.call("DELETE", path, options)
            elif pod["status"]["phase"] == "Pending":
                self._client.call("PATCH", f"{path}/status", _started(pod), MERGE_PATCH)
        except Refused as refusal:
            if refusal.status not in (404, 409):  # on those, a newer event follows
                raise


def _started(pod: Manifest) -> Manifest:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    others = [each for each in pod["status"].get("conditions", ()) if each["type"] != "Ready"]
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": now}
    return {
        "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
        "status": {"phase": "Running", "startTime": now, "conditions": [*others, ready]},
    }
