"""A real admission webhook for one namespace, which holds each call until it is released or times out."""

import base64
import contextlib
import http.server
import ssl
import threading

import orjson

from berth_cli.sandbox.process import LOOPBACK
from tests.support.waiting import eventually

_PROBE = "webhook-probe"


class Webhook:
    """`with Webhook(sandbox, "noisy", "pods/binding") as hook:` is in force within the block.

    It allows every call: at `release`, or after `hold` seconds. The API server gives up on it after
    `timeout`, and then lets the write pass unless `fails` is "Fail". `only` is a prefix of the names to hold.
    """

    def __init__(self, sandbox, namespace, *resources, timeout=30, hold=None, fails="Ignore", only=None):
        self.held = []
        """The names of the objects whose calls it is holding."""
        self.most_held = 0
        self._client, self._namespace, self._hold, self._only = sandbox.client, namespace, hold, only
        self._released, self._probed = threading.Event(), threading.Event()
        self._server = _Server((LOOPBACK, 0), _Handler)
        self._server.admit = self._admit
        self._server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._server.tls.load_cert_chain(sandbox.certificate, sandbox.key)
        port = self._server.server_address[1]
        rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE", "DELETE"]}
        webhook = {
            "name": "slow.example.com",
            "clientConfig": {
                "url": f"https://{LOOPBACK}:{port}/",
                "caBundle": base64.b64encode(sandbox.certificate.read_bytes()).decode(),
            },
            "rules": [rule | {"resources": [*resources, "configmaps"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "failurePolicy": fails,
            "timeoutSeconds": timeout,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        self._manifest = {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": f"slow-{port}"},
            "webhooks": [webhook],
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        self._client.create(self._manifest)
        eventually(self._is_in_force)
        return self

    def __exit__(self, *_):
        self.release()
        self._client.delete(self._manifest["kind"], self._manifest["metadata"]["name"])
        eventually(lambda: not self._is_in_force())
        self._server.shutdown()
        self._server.server_close()

    def release(self):
        self._released.set()

    def _is_in_force(self):
        self._probed.clear()
        path = f"/api/v1/namespaces/{self._namespace}/configmaps?dryRun=All"
        self._client.call("POST", path, {"metadata": {"name": _PROBE}})
        return self._probed.is_set()

    def _admit(self, request):
        name = request.get("name", "")
        if name == _PROBE:
            self._probed.set()
        elif self._only is None or name.startswith(self._only):
            self.held.append(name)
            self.most_held = max(self.most_held, len(self.held))
            self._released.wait(self._hold)
            self.held.remove(name)


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 512

    def finish_request(self, request, address):
        with contextlib.suppress(OSError), self.tls.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, address)


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        review = orjson.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        self.server.admit(request)
        body = orjson.dumps(review | {"response": {"uid": request["uid"], "allowed": True}})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
