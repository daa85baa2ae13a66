"""Only this file's own proxies know `api.invalid`, and they lead nowhere but to the sandbox."""

import select
import socket
import socketserver
import threading

import pytest

from berth.errors import UserError
from berth.kube.api import Api, Call
from berth.kube.credentials import load_credentials
from berth.kube.proxies import route_from_environment
from tests.support.stub_api import write_kubeconfig

PROXY = "http://proxy.invalid:3128"
REVIEW = Call(
    "POST",
    "/apis/authentication.k8s.io/v1/selfsubjectreviews",
    {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"},
)


@pytest.fixture(autouse=True)
def _no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def proxy_for(target):
    route = route_from_environment(target)
    return str(route.http or route.socks or "")


@pytest.mark.parametrize(
    ("variables", "proxy"),
    [
        ({"HTTPS_PROXY": "proxy.invalid:3128"}, PROXY),
        ({"https_proxy": PROXY}, PROXY),
        ({"HTTPS_PROXY": PROXY, "https_proxy": "other.invalid"}, PROXY),
        ({"HTTPS_PROXY": "", "https_proxy": PROXY}, PROXY),
        ({"HTTPS_PROXY": "socks5h://proxy.invalid"}, "socks5h://proxy.invalid"),
        ({"HTTP_PROXY": PROXY}, ""),
        ({"ALL_PROXY": "socks5://proxy.invalid", "all_proxy": PROXY}, ""),
    ],
)
def test_the_variables_are_read_as_go_reads_them(tmp_path, monkeypatch, variables, proxy):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    route = load_credentials(write_kubeconfig(tmp_path / "config", "https://api.invalid")).route
    assert str(route.http or route.socks or "") == proxy


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", "localhost 127.0.0.2 [::1]", "a.invalid"),
        ("*", "a.invalid 192.0.2.1", ""),
        ("other, Corp.Invalid,", "corp.invalid a.corp.invalid", "acorp.invalid"),
        (".corp.invalid", "a.corp.invalid", "corp.invalid"),
        ("*.corp.invalid", "a.corp.invalid", "corp.invalid"),
        ("a.invalid:6443,b.invalid:443", "a.invalid:6443 b.invalid", "a.invalid b.invalid:6443"),
        ("192.0.2.9/25,2001:db8::/64", "192.0.2.1 [2001:db8::1]:6443", "192.0.2.200 a.invalid"),
        ("192.0.2.1:6443,.2.2", "192.0.2.1:6443", "192.0.2.1 192.0.2.2"),
        ("2001:db8::1,[2001:db8::2]:6443", "[2001:db8::1] [2001:db8::2]:6443", "[2001:db8::2]"),
    ],
)
def test_no_proxy_names_hosts_domains_ports_and_networks(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    hosts = [*direct.split(), *proxied.split()]
    assert [host for host in hosts if proxy_for(f"https://{host}")] == proxied.split()


@pytest.mark.parametrize("proxy", ["socks4://u:hunter2@a", "u:hunter2@a:port", "http://"])
def test_a_bad_variable_is_blamed_and_not_the_kubeconfig(tmp_path, monkeypatch, proxy):
    monkeypatch.setenv("https_proxy", proxy)
    with pytest.raises(UserError, match=r"^https_proxy is ") as caught:
        load_credentials(write_kubeconfig(tmp_path / "config", "https://api.invalid"))
    assert "hunter2" not in str(caught.value)


class Tunnel(socketserver.StreamRequestHandler):
    """Speaks CONNECT and SOCKS5, and notes the host that it was asked for."""

    rbufsize = 0

    def handle(self):
        if not (self.socks() if self.rfile.read(1) == b"\5" else self.connect()):
            return
        with socket.create_connection(self.server.leads_to) as upstream:
            other = {upstream: self.connection, self.connection: upstream}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)

    def connect(self):
        first, *_ = iter(self.rfile.readline, b"\r\n")
        self.server.asked.append(first.split()[1].partition(b":")[0])
        return self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")

    def socks(self):
        self.counted()
        self.wfile.write(b"\5\2")
        self.rfile.read(1)
        is_known = (self.counted(), self.counted()) == (b"me", b"p@ss")
        self.wfile.write(b"\1\0" if is_known else b"\1\1")
        if not is_known:
            return False
        self.rfile.read(4)
        self.server.asked.append(self.counted())
        self.rfile.read(2)
        return self.wfile.write(b"\5\0\0\1" + bytes(6))

    def counted(self):
        return self.rfile.read(self.rfile.read(1)[0])


@pytest.fixture
def tunnel(sandbox):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads, server.asked, server.leads_to = True, [], (sandbox.host, sandbox.port)
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def client_of(sandbox, path, name="localhost", **options):
    options |= {"certificate-authority": str(sandbox.certificate), "tls-server-name": name}
    return Api(write_kubeconfig(path / "config", "https://api.invalid", {"token": sandbox.token}, **options))


@pytest.mark.parametrize(
    ("where", "prefix"),
    [
        ("HTTPS_PROXY", ""),
        ("HTTPS_PROXY", "socks5://me:p%40ss@"),
        ("proxy-url", "http://"),
        ("proxy-url", "socks5://me:p%40ss@"),
    ],
)
def test_reads_and_writes_go_through_the_proxy(sandbox, tunnel, tmp_path, monkeypatch, where, prefix):
    options = {where: prefix + tunnel.address} if where == "proxy-url" else {}
    monkeypatch.setenv(*(("NO_PROXY", "*") if options else (where, prefix + tunnel.address)))
    with client_of(sandbox, tmp_path, **options) as api:
        assert api.send(REVIEW).status == 201
        assert api.get("/api")["versions"] == ["v1"]
    assert set(tunnel.asked) == {b"api.invalid"}


@pytest.mark.parametrize(
    ("password", "name", "cause"),
    [("hunter2", "localhost", "SOCKS proxy"), ("p%40ss", "other", "certificate")],
)
def test_a_failure_behind_socks_is_a_reply(sandbox, tunnel, tmp_path, password, name, cause):
    with client_of(
        sandbox, tmp_path, name, **{"proxy-url": f"socks5://me:{password}@{tunnel.address}"}
    ) as api:
        for reply in (api.send(Call("GET", "/api")), api.send(REVIEW)):
            assert (reply.status, cause in reply.message, password in reply.message) == (0, True, False)
