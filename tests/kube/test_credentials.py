import base64
import json
import ssl
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from kubernetes.config import incluster_config

from berth.errors import UserError
from berth.kube.api import Api, Call
from berth.kube.credentials import load_credentials
from tests.support.stub_api import StubApi, answer, write_kubeconfig
from tests.support.waiting import eventually

SERVER = "https://127.0.0.1:1"  # only ever loaded, never called


def plugin(program):
    version = "client.authentication.k8s.io/v1"
    return {"exec": {"apiVersion": version, "command": sys.executable, "args": ["-c", program]}}


def token_sent(api, stub):
    api.send(Call("GET", "/api"))
    return stub.seen[-1].headers["Authorization"]


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        pytest.param(lambda path: None, "does not exist", id="missing"),
        pytest.param(lambda path: path.mkdir(), "directory", id="a folder"),
        pytest.param(lambda path: path.write_text(""), "empty", id="empty"),
        pytest.param(lambda path: path.write_text("token: [hunter2\n: :"), "not valid YAML", id="not YAML"),
        pytest.param(lambda path: path.write_text("words"), "not laid out as", id="not a mapping"),
        pytest.param(lambda path: path.write_text("kind: Config"), "current-context", id="no context"),
        pytest.param(lambda path: write_kubeconfig(path, "ftp://a"), "ftp://a", id="odd server"),
        pytest.param(lambda path: write_kubeconfig(path, "https://a:x"), "Port", id="odd port"),
        pytest.param(
            lambda path: write_kubeconfig(path, SERVER, **{"certificate-authority": "ca.crt"}),
            "ca.crt",
            id="missing certificate",
        ),
        pytest.param(
            lambda path: write_kubeconfig(path, SERVER, **{"proxy-url": "socks4://u:hunter2@a"}),
            "socks4",
            id="odd proxy",
        ),
        pytest.param(
            lambda path: write_kubeconfig(path, SERVER, plugin("exit('log in first')")),
            "log in first",
            id="failing plugin",
        ),
        *(
            pytest.param(lambda path, user=user: write_kubeconfig(path, SERVER, user), cause, id=cause)
            for user, cause in (
                ({"as-groups": ["a"]}, "need a user's name"),
                ({"as": "a", "as-groups": "b"}, "must be a list"),
                ({"as": "a\nb"}, "control character"),
            )
        ),
    ],
)
def test_a_broken_kubeconfig_is_one_line_that_names_it(tmp_path, caplog, write, cause):
    path = tmp_path / "config"
    write(path)
    with pytest.raises(UserError, match=cause) as caught:
        Api(str(path))
    assert str(path) in str(caught.value)
    assert "\n" not in str(caught.value)
    assert "hunter2" not in str(caught.value)
    assert not caplog.records


def test_in_a_list_of_kubeconfigs_the_first_context_wins_unless_one_is_named(tmp_path, monkeypatch):
    paths = [write_kubeconfig(tmp_path / name, f"{SERVER}/{name}", name=name) for name in "ab"]
    monkeypatch.setenv("KUBECONFIG", ":".join([str(tmp_path / "absent"), *paths]))
    assert [load_credentials(None, context).host for context in (None, "b")] == [f"{SERVER}/a", f"{SERVER}/b"]
    with pytest.raises(UserError, match="nowhere"):
        load_credentials(None, "nowhere")


def test_a_rejected_token_is_read_again_from_the_same_context(stub, tmp_path):
    token = tmp_path / "token"
    token.write_text("old\n")
    path = tmp_path / "config"
    with Api(write_kubeconfig(path, stub.url, {"tokenFile": "token"})) as api:
        assert token_sent(api, stub) == "Bearer old"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"current-context": "switched"}))
        token.write_text("new\n")
        stub.script.append(answer(401))
        eventually(lambda: token_sent(api, stub) == "Bearer new")


def test_a_plugins_token_is_renewed_as_it_expires(stub, tmp_path):
    program = """
import json, os, datetime
status = {"token": str(os.getpid()), "expirationTimestamp": datetime.datetime.now(datetime.UTC).isoformat()}
print(json.dumps(dict(apiVersion="client.authentication.k8s.io/v1", kind="ExecCredential", status=status)))
"""
    with Api(write_kubeconfig(tmp_path / "config", stub.url, plugin(program))) as api:
        first = token_sent(api, stub)
        eventually(lambda: token_sent(api, stub) != first)


def test_a_pod_uses_its_service_account(sandbox, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(sandbox.token)
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", sandbox.host)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(sandbox.port))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(sandbox.certificate))
    with Api(None) as api:
        assert api.get("/api")["versions"] == ["v1"]


@pytest.mark.parametrize(
    ("trusted", "options", "status"),
    [
        pytest.param(True, {"tls-server-name": "localhost"}, 200, id="a name on the certificate"),
        pytest.param(True, {"tls-server-name": "other"}, 0, id="another name"),
        pytest.param(False, {}, 0, id="unknown authority"),
        pytest.param(False, {"insecure-skip-tls-verify": True}, 200, id="verification off"),
    ],
)
def test_the_servers_certificate_is_verified(sandbox, tmp_path, trusted, options, status):
    options = options | ({"certificate-authority": str(sandbox.certificate)} if trusted else {})
    with Api(write_kubeconfig(tmp_path / "config", sandbox.url, {"token": sandbox.token}, **options)) as api:
        assert api.send(Call("GET", "/api")).status == status


def test_a_client_certificate_is_presented_and_its_key_is_not_left_on_disk(sandbox, tmp_path, monkeypatch):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(sandbox.certificate, sandbox.key)
    certificate, key, scratch = tmp_path / "user.crt", tmp_path / "user.key", tmp_path / "scratch"
    make = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=user"]
    subprocess.run([sandbox.bin / "openssl", *make, "-keyout", key, "-out", certificate], check=True)
    tls.load_verify_locations(certificate)
    tls.verify_mode = ssl.CERT_REQUIRED
    files = {"client-certificate-data": certificate, "client-key-data": key}
    user = {field: base64.b64encode(file.read_bytes()).decode() for field, file in files.items()}
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    stub = StubApi()
    stub.socket = tls.wrap_socket(stub.socket, server_side=True)
    trust = {"certificate-authority": str(sandbox.certificate)}
    with (
        stub,
        Api(write_kubeconfig(tmp_path / "config", stub.url.replace("http", "https"), user, **trust)) as api,
    ):
        assert api.get("/api") == {}
        assert not list(scratch.iterdir())


def test_threads_can_load_one_kubeconfig_at_once(sandbox):
    with ThreadPoolExecutor(8) as threads:
        loaded = threads.map(load_credentials, [str(sandbox.kubeconfig)] * 200)
        assert {each.host for each in loaded} == {sandbox.url}


def test_reads_and_writes_are_made_as_the_impersonated_user(cluster, tmp_path):
    extra = {"example.com/team": ["x", "y"]}
    user = {"as": "zoë", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": extra}
    server = {"certificate-authority": str(cluster.sandbox.certificate)}
    path = write_kubeconfig(
        tmp_path / "config", cluster.url, user | {"token": cluster.sandbox.token}, **server
    )
    with Api(path) as api:
        review = api.send(Call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})).checked()
        refused = api.send(Call("GET", "/api/v1/nodes"))
    groups = ["a", "b", "system:authenticated"]
    assert review["status"]["userInfo"] == {"username": "zoë", "uid": "7", "groups": groups, "extra": extra}
    assert (refused.status, 'User "zoë"' in refused.message) == (403, True)
