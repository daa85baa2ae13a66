"""A scripted stand-in for the API server, for faults that the real one cannot be made to show on demand."""

import json
import threading
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Seen:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes
    client_port: int


def write_kubeconfig(path, server, user=None, name="test", **cluster):
    config = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": server, **cluster}}],
        "users": [{"name": name, "user": user or {"token": "secret"}}],
    }
    path.write_text(json.dumps(config))
    return str(path)


def answer(status=200, body=None, **headers):
    def step(handler):
        data = body if isinstance(body, bytes) else json.dumps(body or {}).encode()
        handler.send_response(status)
        for name, value in {**headers, "Content_Length": len(data)}.items():
            handler.send_header(name.replace("_", "-"), value)
        handler.end_headers()
        handler.wfile.write(data)

    return step


def drop(handler):
    handler.close_connection = True


def silence(handler):
    handler.server.closing.wait()
    drop(handler)


def end(handler):
    handler.wfile.write(b"0\r\n\r\n")


def stream(chunks, then=end):
    """A watch that sends `chunks` (events, or raw bytes), and `then` ends, drops or falls silent."""

    def step(handler):
        handler.send_response(200)
        handler.send_header("Transfer-Encoding", "chunked")
        handler.end_headers()
        for chunk in chunks:
            data = chunk if isinstance(chunk, bytes) else json.dumps(chunk).encode() + b"\n"
            handler.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        then(handler)

    return step


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(url.query))
        self.server.seen.append(
            Seen(self.command, url.path, query, dict(self.headers), body, self.client_address[1])
        )
        step = self.server.script.popleft() if self.server.script else self.server.otherwise
        try:
            step(self)
        except ConnectionError:
            drop(self)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = do_GET

    def log_message(self, *_):
        pass


class StubApi(ThreadingHTTPServer):
    """Meets each request with the next step of `script`, then with `otherwise`, and notes it in `seen`."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = deque()
        self.otherwise = answer()
        self.seen = []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
