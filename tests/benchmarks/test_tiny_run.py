"""The benchmarks at a tiny size, to keep them working. No figure is judged."""

import contextlib
import json
import shutil
import subprocess

import pytest

from benchmarks import load, releases, runner, subjects, usage, workloads
from benchmarks.clusters import Clusters
from benchmarks.measure import Measure, Options, Target, Trial
from benchmarks.measures import MEASURES, churn, gangs, neighbours, packing
from benchmarks.scenarios import SCENARIOS
from benchmarks.trace import NODE_LIST
from berth_cli.sandbox.replica import Replica

TINY = {
    "rounds": 1,
    "nodes": 12,
    "pods": 6,
    "bound": 20,
    "parked": 5,
    "vms": 40,
    "seconds": 1,
    "workers": (2,),
}


class Borrowed:
    """Stands in for `Clusters` with the tests' own sandbox, which spares each trial a start."""

    def __init__(self, cluster):
        self._cluster = cluster

    @contextlib.contextmanager
    def fresh(self, nodes, bound=0, node=workloads.node, flags=()):
        self._cluster.wipe()
        self._cluster.sandbox.redis.restart()
        pods = [workloads.bound_pod(number, nodes) for number in range(bound)]
        load.create(self._cluster, [*map(node, range(nodes)), *pods])
        yield self._cluster.sandbox


@pytest.fixture
def borrowed(cluster, monkeypatch):
    """Since no figure is judged, trials also wait for no calm, and start no Flower."""
    monkeypatch.setattr(usage, "settle", lambda *pids, **options: None)
    monkeypatch.setattr(subjects, "Replica", lambda *given, flower, **options: Replica(*given, **options))
    return Borrowed(cluster)


def rows(out, name):
    measured = json.loads((out / "results.json").read_text())["measures"][name]
    return {(row["case"], row["subject"]): row["rounds"] for row in measured}


@pytest.fixture
def release(tmp_path, monkeypatch):
    """A commit of this Berth with an older schema, in a repository of its own."""
    repository = tmp_path / "repository"
    for package in ("berth", "berth_cli", "state", "tasks", "workers"):
        only_sources = shutil.ignore_patterns("__pycache__")
        shutil.copytree(releases.REPOSITORY / package, repository / package, ignore=only_sources)
    with (repository / "state" / "epochs.py").open("a") as epochs:
        epochs.write("SCHEMA -= 1\n")
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in ("init", "add .", "commit --no-gpg-sign -m release"):
        subprocess.run([*git, *command.split()], check=True, capture_output=True)
    monkeypatch.setattr(releases, "REPOSITORY", repository)
    monkeypatch.setattr(releases, "HOME", tmp_path)
    return "HEAD"


def test_a_release_that_the_history_lacks_is_named():
    with pytest.raises(LookupError, match=r"no-such-commit.*--release"):
        releases.exported("no-such-commit")


def test_throughput_is_reported_for_every_subject(borrowed, tmp_path, release):
    options = Options(**TINY, workloads=("mixed",), release=release)
    assert runner.run(["throughput"], options, borrowed, tmp_path) == []
    found = rows(tmp_path, "throughput")
    assert list(found) == [("mixed", each) for each in ("berth", "release", "kube-scheduler", "ceiling")]
    assert found["mixed", "berth"]["Events a pod"] == [1]
    assert (
        "| mixed: times kube-scheduler, to the last Event | at least 1.3 |"
        in (tmp_path / "results.md").read_text()
    )
    assert "times the release's | at most 0.75 |" in (tmp_path / "results.md").read_text()
    assert (tmp_path / "throughput.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "figure"),
    [
        ("latency", "median, ms"),
        ("startup", "Redis, MB"),
        ("parked", "pods/s"),
        ("urgent", "slowest, s"),
        ("requests", "requests/s"),
        ("workers", "lost commits"),
        ("vms", "calls/s"),
        ("idle", "% of a core"),
    ],
)
def test_each_other_measure_gives_its_figure(borrowed, tmp_path, name, figure):
    assert runner.run([name], Options(**TINY, subjects=("berth",)), borrowed, tmp_path) == []
    assert all(len(row[figure]) == 1 for row in rows(tmp_path, name).values())


def test_the_page_is_timed_on_a_berth_with_flower(cluster, tmp_path):
    assert runner.run(["page"], Options(**TINY, subjects=("berth",)), Borrowed(cluster), tmp_path) == []
    (row,) = rows(tmp_path, "page").values()
    assert len(row["slowed by, %"]) == 1


def test_gangs_are_timed_in_a_burst_and_alone(cluster, borrowed):
    options = Options(**TINY | {"pods": 11})
    assert gangs.run_burst(options, borrowed, "gangs of 8")["Events a pod"] == 1
    sizes = [each["metadata"]["annotations"]["berth/gang-size"] for each in cluster.list("Pod")]
    assert sorted(sizes) == ["3"] * 3 + ["8"] * 8
    assert gangs.run_large(options).keys() == {gangs.DECIDED}


def test_berth_places_every_scenario_rightly(borrowed, tmp_path):
    assert runner.run(["scenarios"], Options(**TINY, subjects=("berth",)), borrowed, tmp_path) == []
    assert [case for case, _ in rows(tmp_path, "scenarios")] == list(SCENARIOS)


def test_neighbours_times_small_pods_and_the_noisy_tenant_is_served(borrowed):
    figures = neighbours.run(Options(**TINY), borrowed, "all at once", "berth")
    assert figures["pods timed"] >= 2
    assert {neighbours.WORST, neighbours.SCRIPT, "tenant served after, s"} <= figures.keys()


def test_deciding_places_every_workload_rightly_with_no_api_server(tmp_path):
    assert runner.run(["deciding"], Options(**TINY, subjects=("berth",)), None, tmp_path) == []
    assert [case for case, _ in rows(tmp_path, "deciding")] == list(workloads.WORKLOADS)


def test_churn_binds_or_refuses_every_pod(tmp_path):
    assert runner.run(["churn"], Options(**TINY, churned=40), None, tmp_path) == []
    (row,) = rows(tmp_path, "churn").values()
    assert (row["pods bound"], row["pods refused"]) == ([30], [10])


def test_churn_follows_a_wave_that_takes_several_steps_of_ingest(monkeypatch):
    monkeypatch.setattr(churn.Churn, "await_trimming", lambda _: None)
    figures = churn.run(Options(churned=1200))
    assert (figures["pods bound"], figures["pods refused"]) == (1080, 120)


@pytest.mark.cluster
def test_a_fresh_cluster_starts_from_the_saved_one(tmp_path):
    with Clusters(tmp_path).fresh(nodes=3, bound=5) as sandbox:
        assert [len(sandbox.client.list(kind)) for kind in ("Node", "Pod")] == [3, 5]


def test_rounds_alternate_and_a_failed_trial_is_reported_without_stopping_the_rest(tmp_path, monkeypatch):
    order = []

    def trial(subject):
        def run():
            order.append(subject)
            return {"score": 60 / (len(order) - 3)}

        return Trial("case", subject, run)

    def targets(results):
        yield Target("ratio", results.against("other", "score", "case"), at_least=2)

    monkeypatch.setitem(MEASURES, "fake", Measure("", lambda *_: map(trial, ["berth", "other"]), targets))
    (failure,) = runner.run(["fake"], Options(), None, tmp_path)
    assert order == ["berth", "other", "other", "berth", "berth", "other"]
    assert failure.startswith("fake, case, other, round 2: ZeroDivisionError")
    report = (tmp_path / "results.md").read_text()
    assert "| case | berth | 30 (-30 to 60) |" in report
    assert "| ratio | at least 2 | -1.5 | **no** |" in report


@pytest.fixture
def trace(tmp_path):
    """Four GPUs that the pods of every list fill exactly, in any order."""
    (tmp_path / NODE_LIST).write_text(
        "sn,cpu_milli,memory_mib,gpu,model\na,64000,65536,2,T4\nb,64000,65536,2,T4\n"
    )
    header = "cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec"
    for case in packing.CASES.values():
        (tmp_path / f"openb_pod_list_{case.pod_list}.csv").write_text(
            f"{header}\n100,64,1,500,T4|A10\n100,64,0,0,\n"
        )
    return tmp_path


def test_packing_gives_every_case_and_a_plot(trace, tmp_path):
    assert runner.run(["packing"], Options(trace=trace, seeds=2), None, tmp_path) == []
    found = rows(tmp_path, "packing")
    assert len(found) == 3 * len(packing.CASES)
    assert all(row[packing.LOWEST] == [100] for (case, _), row in found.items() if "ending" not in case)
    assert "FGD, as published" in (tmp_path / "packing.svg").read_text()


def test_packing_is_measured_on_two_replicas_and_on_kube_scheduler(borrowed, trace, tmp_path):
    options = Options(
        trace=trace, seeds=1, cases=("whole-default",), policies=("least-stranding", "bin-packing")
    )
    assert runner.run(["packing-live"], options, borrowed, tmp_path) == []
    found = {subject: row[packing.MEAN] for (_, subject), row in rows(tmp_path, "packing-live").items()}
    assert found == {"berth, least-stranding": [100], "kube-scheduler, bin-packing": [100]}
