"""What the services of docker-compose.yml must do, whether they run as containers or as local processes."""

import base64
import contextlib
import http.client
import json
import re

from berth_cli.sandbox import objects
from berth_cli.sandbox.process import LOOPBACK
from tests.support.waiting import eventually

SERVER, FLOWER = 10299, 5555


def check_services(compose, workers):
    """Yields a line for each thing that it has seen."""

    def run(service, *command, text=None):
        done = compose.exec(service, *command, text=text)
        assert done.returncode == 0, f"{' '.join(command)}: {done.stderr}"
        return done.stdout

    def field(name, path):
        return run("sandbox", "kubectl", "get", name, f"--output=jsonpath={path}")

    def get(port, path, login=None):
        return _fetch(compose.ports[port], path, login)

    eventually(lambda: get(SERVER, "/readyz")[0] == 200)
    yield "Berth is ready"

    run(
        "sandbox",
        "kubectl",
        "run",
        "hello",
        "--image=pause",
        '--overrides={"spec": {"schedulerName": "berth"}}',
    )
    eventually(lambda: field("pod/hello", "{.status.phase}") == "Running")
    node = field("pod/hello", "{.spec.nodeName}")
    yield f"The pod hello runs on {node}"

    manifests = [objects.pod_template("trainer", 2), objects.request("train", {"trainer": 4})]
    run("sandbox", "kubectl", "create", "--filename=-", text="\n".join(map(json.dumps, manifests)))
    provisioned = '{.status.conditions[?(@.type=="Provisioned")].status}'
    eventually(lambda: field("provisioningrequest/train", provisioned) == "True")
    yield "The request train is booked"

    login = "berth:" + eventually(lambda: run("flower", "cat", "/var/lib/berth/flower/password").strip())
    eventually(lambda: get(FLOWER, "/")[0] == 401)
    eventually(lambda: len(json.loads(get(FLOWER, "/workers?json=1", login)[1])["data"]) == workers)
    yield f"Flower asks for its password, and lists {workers} workers"

    assert get(FLOWER, "/cluster")[0] == 401
    page = eventually(
        lambda: "default/hello" in (html := get(FLOWER, f"/cluster/node/{node}", login)[1]) and html
    )
    assets = re.findall(r'"(/cluster/static/[^"]+)"', page)
    assert {get(FLOWER, path, login)[0] for path in assets} == {200}
    yield f"The cluster page shows hello on {node}"


def _fetch(port, path, login):
    headers = {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"} if login else {}
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, timeout=30)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")
