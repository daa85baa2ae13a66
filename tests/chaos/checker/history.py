"""Every write that the API server has stored, in order.

It is read from etcd, because watches order only one kind, and lose their past when the API server restarts.
"""

import http.client
import json
import socket
import threading
from base64 import b64decode
from contextlib import suppress

API_SERVER_FLAGS = ("--storage-media-type=application/json", "--etcd-compaction-interval=0")

_EVERY_KEY = {"key": "AA==", "range_end": "AA=="}
_FOLLOWED = (
    "minions/",
    "jobs/",
    "priorityclasses/",
    "leases/kube-system/berth-",
    "configmaps/kube-system/pool",
    "pods/",
    "podtemplates/",
    "podschedulingcontexts/",
    "persistentvolume",
    "resourceclaims/",
    "resourceclasses/",
    "resourceslices/",
    "scheduling.x-k8s.io/",
    "scheduling.volcano.sh/",
    "autoscaling.x-k8s.io/",
    "vm.neon.tech/virtualmachine",
)


class History:
    """Inside a `with` block, calls `see(revision, key, object)` on a thread. None stands for a deletion."""

    def __init__(self, etcd, see):
        self._etcd = etcd
        self._see = see
        self._revision = self._latest()
        self._failure = None
        self._socket = socket.socket(socket.AF_UNIX)
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._socket.connect(str(self._etcd.socket))
        self._thread.start()
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._socket.close()

    def catch_up(self):
        """Returns once all that is stored by now has been seen."""
        latest = self._latest()
        while self._revision < latest:
            self._thread.join(0.01)
            if not self._thread.is_alive():
                raise RuntimeError("the history has ended early") from self._failure

    def _latest(self):
        return int(self._etcd.call("range", {"key": "AA=="})["header"]["revision"])

    def _run(self):
        connection = http.client.HTTPConnection("etcd")
        connection.sock = self._socket
        watch = {"create_request": _EVERY_KEY | {"start_revision": self._revision + 1}}
        try:
            connection.request("POST", "/v3/watch", json.dumps(watch))
            with connection.getresponse() as lines:
                for line in lines:
                    for event in json.loads(line)["result"].get("events", ()):
                        self._pass_on(event)
        except Exception as error:
            self._failure = error

    def _pass_on(self, event):
        revision = int(event["kv"]["mod_revision"])
        key = b64decode(event["kv"]["key"]).decode().removeprefix("/registry/")
        if key.startswith(_FOLLOWED):
            gone = event.get("type") == "DELETE"
            self._see(revision, key, None if gone else json.loads(b64decode(event["kv"]["value"])))
        self._revision = revision
