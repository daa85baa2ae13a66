"""OIDC and exec plugins. The issuer here ends a login whose refresh token is used twice."""

import base64
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
import yaml

from berth.errors import UserError
from berth.kube import kubeconfig_file
from berth.kube.api import Api
from berth.kube.credentials import load_credentials
from tests.kube.test_credentials import SERVER, plugin, token_sent
from tests.support.stub_api import StubApi, answer, write_kubeconfig
from tests.support.waiting import eventually

KUBECONFIG = """\
# Café's cluster\r
current-context: c
contexts: [{{name: c, context: {{cluster: c, user: me}}}}]
clusters: [{{name: c, cluster: {{server: "{server}"}}}}]
users:
  - name: me
    user:
      auth-provider:
        name: oidc
        config:
          idp-issuer-url: {issuer}/
          client-id: kubectl
          id-token: {token}  # from the portal
          refresh-token: 'refresh-0'
"""


def jwt(seconds):
    claims = json.dumps({"exp": time.time() + seconds}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.c2ln"


class Issuer(StubApi):
    def __init__(self):
        super().__init__()
        self.otherwise, self.issued, self.valid = self.reply, [], "refresh-0"
        self.omits, self.takes_header, self.meanwhile = "", True, lambda: None

    def reply(self, handler):
        if handler.command == "GET":
            return answer(body={"token_endpoint": f"{self.url}/token"})(handler)
        form = dict(parse_qsl(self.seen[-1].body.decode()))
        if not (self.takes_header or form.get("client_id") == "kubectl"):
            return answer(401, {"error": "invalid_client"})(handler)
        if form["refresh_token"] != self.valid:
            self.valid = None
            return answer(400, {"error": "invalid_grant"})(handler)
        self.issued.append(jwt(3600))
        if self.omits != "refresh_token":
            self.valid = f"refresh-{len(self.issued)}"
        self.meanwhile()
        tokens = {"id_token": self.issued[-1], "refresh_token": self.valid}
        return answer(body={name: each for name, each in tokens.items() if name != self.omits})(handler)


@pytest.fixture
def issuer():
    with Issuer() as server:
        yield server


@pytest.fixture
def config(tmp_path, issuer):
    path = tmp_path / "config"
    path.write_text(KUBECONFIG.format(server=SERVER, issuer=issuer.url, token=jwt(-60)))
    return path


def saved(path):
    return yaml.safe_load(path.read_text())["users"][0]["user"]["auth-provider"]["config"]


@pytest.mark.parametrize("takes_header", [True, False])
def test_a_renewed_login_is_saved_and_nothing_else_in_the_file_changes(
    config, issuer, tmp_path, takes_header
):
    issuer.takes_header = takes_header
    before, expired, link = config.read_bytes(), saved(config)["id-token"], tmp_path / "link"
    config.chmod(0o640)
    link.symlink_to(config)
    for _ in range(2):
        assert load_credentials(str(link)).authorization == f"Bearer {issuer.issued[0]}"
    expected = before.replace(expired.encode(), issuer.issued[0].encode()).replace(b"refresh-0", b"refresh-1")
    assert config.read_bytes() == expected
    assert (config.stat().st_mode & 0o777, link.is_symlink()) == (0o640, True)
    assert sorted(tmp_path.iterdir()) == [config, link]


def test_several_processes_spend_the_refresh_token_once(config, issuer):
    program = """
import os, sys
from berth.kube.credentials import load_credentials
for _ in range(3):
    os.fork()
os.write(1, f"{load_credentials(sys.argv[1]).authorization}\\n".encode())
"""
    printed = subprocess.check_output([sys.executable, "-c", program, config], text=True)
    assert printed.splitlines() == [f"Bearer {issuer.issued[0]}"] * 8
    assert saved(config)["refresh-token"] == issuer.valid == "refresh-1"


def test_a_running_client_renews_its_token_before_it_expires(config, issuer, stub):
    config.write_text(KUBECONFIG.format(server=stub.url, issuer=issuer.url, token=jwt(10.5)))
    with Api(str(config)) as api:
        eventually(lambda: token_sent(api, stub).removeprefix("Bearer ") in issuer.issued)
    assert saved(config)["refresh-token"] == issuer.valid


def test_the_login_is_saved_in_its_own_file_with_what_was_edited_meanwhile(config, issuer, tmp_path):
    first = tmp_path / "first"
    first.write_text("current-context: c")
    config.write_text(config.read_text().replace("id-token", "#"))
    issuer.meanwhile = lambda: config.write_text(config.read_text() + "preferences: {colors: true}")
    load_credentials(f"{first}:{config}")
    assert (saved(config)["id-token"], saved(config)["refresh-token"]) == (issuer.issued[0], "refresh-1")
    assert yaml.safe_load(config.read_text())["preferences"] == {"colors": True}
    assert first.read_text() == "current-context: c"


def test_a_refresh_token_that_does_not_rotate_is_kept(config, issuer):
    issuer.omits = "refresh_token"
    load_credentials(str(config))
    assert (saved(config)["id-token"], saved(config)["refresh-token"]) == (issuer.issued[0], "refresh-0")


def test_a_new_refresh_token_is_saved_even_if_it_comes_alone(config, issuer):
    issuer.omits = "id_token"
    with pytest.raises(UserError, match="no id_token"):
        load_credentials(str(config))
    assert saved(config)["refresh-token"] == "refresh-1"


def test_no_token_is_spent_while_its_successor_could_not_be_saved(config, issuer, monkeypatch):
    monkeypatch.setattr(kubeconfig_file, "_KUBECTL_SECONDS", 0.05)
    Path(f"{config}.lock").touch()
    with pytest.raises(UserError, match=r"config\.lock exists"):
        load_credentials(str(config))
    assert not issuer.seen


def test_a_refused_login_names_the_cause_and_leaves_the_file(config, issuer, tmp_path):
    issuer.valid, before = None, config.read_bytes()
    with pytest.raises(UserError, match=r"invalid_grant.*log in again") as caught:
        load_credentials(str(config))
    assert "refresh-0" not in str(caught.value)
    assert (config.read_bytes(), list(tmp_path.iterdir())) == (before, [config])


def script(folder, body):
    """A user whose plugin runs these shell lines, which set `token`."""
    version = "client.authentication.k8s.io/v1"
    printed = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "%s"}})
    (folder / "login").write_text(f"#!/bin/sh\n{body}\nprintf '{printed}' \"$token\"")
    (folder / "login").chmod(0o700)
    return {"exec": {"apiVersion": version, "command": "./login", "interactiveMode": "Never"}}


def test_a_plugin_is_found_beside_its_kubeconfig_and_runs_as_under_kubectl(tmp_path):
    user = script(tmp_path, 'echo "$KUBERNETES_EXEC_INFO" > "$TOLD"; token="$1:$(pwd -P):$(cat)"')
    told = tmp_path / "told"
    user["exec"] |= {
        "args": ["a b"],
        "env": [{"name": "TOLD", "value": str(told)}],
        "provideClusterInfo": True,
    }
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}]
    found = load_credentials(write_kubeconfig(tmp_path / "config", SERVER, user, extensions=extensions))
    assert (found.authorization, found.good_for) == (f"Bearer a b:{Path.cwd()}:", None)
    cluster = {"server": SERVER, "config": {"audience": "x"}}
    assert json.loads(told.read_text())["spec"] == {"interactive": False, "cluster": cluster}


def test_plugins_run_one_at_a_time(tmp_path):
    busy = tmp_path / "busy"
    user = script(tmp_path, f"mkdir '{busy}' || exit 1; sleep 0.03; rmdir '{busy}'; token=t")
    with ThreadPoolExecutor(4) as threads:
        found = threads.map(load_credentials, [write_kubeconfig(tmp_path / "config", SERVER, user)] * 4)
        assert {each.authorization for each in found} == {"Bearer t"}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"command": "./absent", "installHint": "Install it\nfirst"}, "No such file.*Install it first"),
        ({"args": ["-c", "print('hunter2')"]}, "printed no ExecCredential"),
        ({"args": ["-c", """print('{"apiVersion": "v0", "status": {}}')"""]}, "answered in v0"),
    ],
)
def test_a_plugin_that_gives_nothing_is_named(tmp_path, fields, cause):
    with pytest.raises(UserError, match=cause) as caught:
        load_credentials(write_kubeconfig(tmp_path / "config", SERVER, {"exec": plugin("")["exec"] | fields}))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("status", [429, 503])
def test_an_issuer_that_is_unavailable_is_not_taken_for_an_ended_login(config, issuer, status):
    def unavailable(handler):
        return (issuer.reply if handler.command == "GET" else answer(status))(handler)

    before, issuer.otherwise = config.read_bytes(), unavailable
    with pytest.raises(UserError, match=rf"is unavailable \(status {status}\), so try again later"):
        load_credentials(str(config))
    assert (config.read_bytes(), len(issuer.seen)) == (before, 2)
    issuer.otherwise = issuer.reply
    assert load_credentials(str(config)).authorization == f"Bearer {issuer.issued[0]}"
