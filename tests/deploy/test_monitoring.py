"""The alert rules and the dashboard, in a real Prometheus that scrapes Berth's real metrics.

conda-forge's Prometheus comes without promtool. So each alert gets a job of its own, which serves a healthy
Berth's metrics with one fault put in, and the rules run with each `for` cut down to a second.
"""

import itertools
import json
import re
import threading
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import pytest
import yaml
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from berth.settings import Settings
from berth_cli.sandbox import programs
from berth_cli.sandbox.objects import node, pod
from berth_cli.sandbox.process import LOOPBACK, Process, free_port
from state.feeds import LONGEST_LAG
from state.status import STALL_SECONDS
from tasks.requests.reserving import MOST_QUICK_PODS
from tasks.runtime import Runtimes
from tests.requests.helpers import answer, ask
from tests.support.processes import ROOT
from tests.support.waiting import eventually
from workers.server import REGISTRY, make_registry, make_server

ALERTS = (ROOT / "deploy/monitoring/alerts.yaml").read_text()
DASHBOARD = json.loads((ROOT / "deploy/monitoring/dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
RISING = "rising"

# For each job: the alert that it must raise, and new values for the series that match each pattern.
JOBS = {
    "healthy": (None, {}),
    "busy": (
        None,
        {
            r'berth_queue_items.*"pods"': 500,
            "berth_attempts_total": RISING,
            r'berth_writes_total.*"(ok|conflict)"': RISING,
            "berth_pod_binding_seconds_bucket": RISING,
            "berth_stream_lag": 5,
        },
    ),
    "parked": (None, {r'berth_queue_items.*"parked"': 500, r'berth_gangs_waiting.*"(?:no_room|in\w+)"': 9}),
    "no-redis": ("BerthRedisUnreachable", {"berth_redis_up": 0}),
    "shut": ("BerthGateShut", {"berth_gate_open": 0}),
    "no-lease": ("BerthLeaseLost", {"berth_lease_held": 0}),
    "blind": ("BerthWatchDown", {r'berth_watch_up.*"nodes"': 0}),
    "behind": ("BerthLagging", {r'berth_stream_lag.*"pods"': LONGEST_LAG}),
    "no-lane": ("BerthLaneStalled", {r'berth_lane_still_seconds.*"search"': STALL_SECONDS + 1}),
    "stalled": ("BerthQueueStalled", {r'berth_queue_items.*"pods".*"active"': 1}),
    "slow": ("BerthBindingSlow", {r'berth_pod_binding_seconds_bucket.*"(?:\d\d+\.|\+Inf)': RISING}),
    "refused": ("BerthWritesFailing", {r'berth_writes_total.*"refused"': RISING}),
    "short": ("BerthGangRunsInPart", {r'berth_gangs_waiting.*"partial"': 1}),
    "unbound": ("BerthGangMemberNotBound", {"berth_gang_binding_failures_total": RISING}),
    "unreadable": ("BerthUnreadableObjects", {"berth_unreadable_objects": 2}),
    "rescued": ("BerthMissedWakeUp", {"berth_sweep_rescues_total": RISING}),
}


def samples(registry):
    """Each series' value, by its name and then its labels' values."""
    families = text_string_to_metric_families(generate_latest(registry).decode())
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_metrics_count_what_all_workers_did(cluster, berth):
    cluster.create_all([node("a"), pod("huge", 100), *(pod(f"p{number}") for number in range(5))])
    ask(cluster, "job", 2)
    registry = make_registry(berth.start().host)
    answer(cluster, "job")
    expected = {
        ("berth_pods_bound_total",): 5,
        ("berth_pod_placement_seconds_count",): 5,
        ("berth_pod_binding_seconds_count",): 5,
        ("berth_pod_binding_seconds_bucket", "131.072"): 5,
        ("berth_bookings_made_total",): 1,
        ("berth_request_booking_seconds_count",): 1,
        ("berth_queue_items", "pods", "parked"): 1,
        ("berth_holds",): 7,
        ("berth_watch_up", "pods"): 1,
        ("berth_writes_total", "refused"): 0,
    }
    eventually(lambda: expected.items() <= samples(registry).items())
    eventually(lambda: samples(registry)["berth_writes_total", "ok"] >= 7)
    assert 0 < samples(registry)["berth_pod_binding_seconds_sum",] < 5 * 131
    eventually(lambda: samples(registry)["berth_batch_seconds_count", "pods"] >= 1)


def test_an_update_that_falls_back_to_an_apply_is_counted(cluster, berth):
    cluster.create(node("a"))
    berth.start()
    with berth.holding("requests"), ExitStack() as stale:
        ask(cluster, "job", MOST_QUICK_PODS + 1)  # so large that it is accepted before it is planned
        eventually(lambda: berth.status().queues["requests"].active)
        stale.enter_context(berth.holding("ingest:provisioningrequests"))
        cluster.patch("ProvisioningRequest", "job", {"metadata": {"labels": {"changed": "yes"}}})
        berth.answer("requests")
    assert samples(make_registry(berth.host))["berth_apply_fallbacks_total",] == 1


def test_without_redis_the_metrics_say_only_that():
    host = Runtimes(Settings(redis_url=f"redis://{LOOPBACK}:{free_port()}"), print)
    assert samples(make_registry(host)) == {("berth_redis_up",): 0}


def test_each_fault_raises_its_alert_alone_and_the_dashboard_finds_its_series(berth, tmp_path):
    berth.start(shadow=True)  # which has every metric
    healthy = generate_latest(make_server(berth.host)[REGISTRY]).decode()
    berth.stop()
    named = set(re.findall(r"^berth_\w+", healthy, re.MULTILINE))
    assert set(re.findall(r"berth_\w+", ALERTS + json.dumps(DASHBOARD))) <= named
    manual = (ROOT / "docs/operating.md").read_text()
    for name in re.findall(r"# TYPE (berth_\w+)(?<!_created) ", healthy) + re.findall(
        r"alert: (\w+)", ALERTS
    ):
        assert f"`{name}`" in manual

    expected = {(job, alert) for job, (alert, _) in JOBS.items() if alert}
    assert {alert for _, alert in expected} | {"BerthAbsent"} == set(re.findall(r"alert: (\w+)", ALERTS))
    with ExitStack() as targets:
        address = targets.enter_context(serving(healthy))
        with prometheus(address, tmp_path) as query:

            def firing():
                found = query('ALERTS{alertstate="firing"}')
                return {(each["metric"].get("job"), each["metric"]["alertname"]) for each in found}

            def are_as_expected():
                assert firing() == expected
                return True

            eventually(are_as_expected)
            for text in QUERIES:
                text = text.replace("$job", "busy").replace("$__rate_interval", "1m").removesuffix(" > 0")
                assert eventually(lambda text=text: query(text)), text
            eventually(are_as_expected)  # a scrape that times out silences its job for a moment
            targets.close()
            eventually(lambda: (None, "BerthAbsent") in firing())


@contextmanager
def serving(healthy):
    ticks = itertools.count(1)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            text, tick = healthy, next(ticks)
            for pattern, value in JOBS[self.path[1:]][1].items():
                new = tick if value is RISING else value
                text = re.sub(rf"(?m)^(?={pattern})(.*) \S+$", rf"\1 {new}", text)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def prometheus(target, directory):
    (directory / "alerts.yaml").write_text(re.sub(r"for: \w+", "for: 1s", ALERTS))
    jobs = [
        {"job_name": job, "metrics_path": f"/{job}", "static_configs": [{"targets": [target]}]}
        for job in JOBS
    ]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "500ms"},
        "rule_files": ["alerts.yaml"],
        "scrape_configs": jobs,
    }
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"{LOOPBACK}:{free_port()}"

    def get(path):
        with closing(HTTPConnection(address, timeout=30)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read()

    def query(text):
        status, body = get(f"/api/v1/query?{urlencode({'query': text})}")
        if status != 200:
            pytest.fail(f"{text}: {body}")
        return json.loads(body)["data"]["result"]

    command = [programs.install("prometheus") / "prometheus", f"--web.listen-address={address}"]
    process = Process(command, directory / "prometheus.log", cwd=directory)
    try:
        process.wait_until(lambda: get("/-/ready")[0] == 200)
        yield query
    finally:
        process.kill()
