"""Plugins of other packages, found by entry point."""

import subprocess
import sys
import tomllib
import zipfile

import pytest

from berth import entry_points
from berth.errors import UserError
from berth.placement import profile as profiles
from berth.placement import registry
from berth.settings import load_settings
from berth_cli.sandbox.objects import node, pod
from tests.profiles.configs import off, on, profile, written
from tests.requests.helpers import answer, ask, recorded, refused
from tests.support.processes import ROOT
from tests.support.waiting import eventually
from tests.support.world import World

EXAMPLE = ROOT / "examples/plugin"
DRIVER, LEAST, PRICE = (f"example.com/{name}" for name in ("driver", "least-driver", "cents-an-hour"))
NODES = (
    node("cheap", labels={DRIVER: "470"}, annotations={PRICE: "10"}),
    node("dear", 64, labels={DRIVER: "550"}, annotations={PRICE: "90"}),
)
OPTIONAL = """
class Mine(Rule):
    opt_in = True

    class Args(Arguments):
        barred_node: str

    def rejections(self, snapshot, pod, candidates):
        yield Rejection("node(s) were barred", snapshot.nodes.named([self.args.barred_node]))
"""


def package_files(name, version, entries):
    folder = f"{name}-{version}.dist-info"
    listed = "".join(f"{key} = {value}\n" for key, value in entries.items())
    return {
        f"{folder}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{folder}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{folder}/entry_points.txt": f"[{entry_points.GROUP}]\n{listed}",
        f"{folder}/RECORD": "",
    }


def pip_install_example(directory):
    """Its build backend would come from the network, so the wheel is put together here."""
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    name, version = project["name"].replace("-", "_"), project["version"]
    wheel = directory / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.write(EXAMPLE / f"{name}.py", f"{name}.py")
        for path, text in package_files(name, version, project["entry-points"][entry_points.GROUP]).items():
            archive.writestr(path, text)
    install = ["install", "--no-index", "--disable-pip-version-check", "--target", directory / "site", wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    return directory / "site"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes a module's class `Mine`, or others that are named, plugins of this process."""

    def forget():
        sys.modules.pop("mine", None)
        for cached in (
            entry_points.installed,
            entry_points.kept_annotations,
            registry.plugins,
            profiles._built,
        ):
            cached.cache_clear()

    def run(source, *names):
        files = package_files("mine", "2.0", {name: f"mine:{name}" for name in names or ["Mine"]})
        for path, text in (files | {"mine.py": f"from berth.plugin import *\n{source}"}).items():
            (tmp_path / path).parent.mkdir(exist_ok=True)
            (tmp_path / path).write_text(text)
        monkeypatch.syspath_prepend(tmp_path)
        forget()

    yield run
    forget()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent", "ModuleNotFoundError: No module named 'absent'"),
        ("class Mine(", "SyntaxError"),
        ("raise ValueError('two\\nlines')", r"ValueError: two\\nlines"),
        ("raise SystemExit(0)", "SystemExit"),
        ("class Other(Rule): ...", "AttributeError"),
        ("class Mine: ...", "it is not a subclass of berth.plugin.Rule"),
        ("class Mine(Score): ...", "it does not define `points`"),
        ("class Mine(NodeScore): ...", "it does not define `points_with`"),
        ("class Mine(Rule): annotations = 'a/b'", "its `annotations` must be a collection of strings"),
        ("class Mine(Rule): plugin = 'NodePorts'", 'Berth already has a plugin named "NodePorts"'),
        ("class Mine(Rule):\n def __init__(self): 1 / 0", "ZeroDivisionError"),
        (OPTIONAL.replace("True", "False"), "give each of its arguments a default"),
    ],
)
def test_a_broken_plugin_is_named_in_one_line(install, source, cause):
    install(source)
    with pytest.raises(
        UserError, match=rf'^the plugin "Mine" \(mine:Mine, from mine 2.0\) is broken: {cause}.*$'
    ):
        profiles.load_profiles(load_settings())


def test_a_profile_enables_and_configures_a_plugin_that_is_off_by_default(install, tmp_path):
    install(OPTIONAL)
    plugins = {"filter": on("Mine")}
    config = written(tmp_path, profile("mine", plugins, Mine={"barredNode": "dear"}))
    world = World(*NODES, scheduler_config=config)
    assert world.verdict(pod("p", scheduler="mine")) == {"cheap"}
    assert world.verdict(pod("p")) == {"cheap", "dear"}
    with pytest.raises(UserError, match=r"pluginConfig.Mine.barredNode: it is required"):
        profiles.load_profiles(load_settings(scheduler_config=written(tmp_path, profile("mine", plugins))))


def test_a_profile_disables_weighs_and_configures_the_example(install, tmp_path):
    install((EXAMPLE / "berth_example.py").read_text(), "DriverVersion", "CheapNodes")
    alone = {"score": off("*") | on(CheapNodes=3), "filter": off("DriverVersion")}
    config = written(tmp_path, profile("mine", alone, CheapNodes={"assumedPrice": 200}))
    world = World(*NODES, node("unpriced"), scheduler_config=config)
    needy = {"annotations": {LEAST: "500"}}
    assert world.verdict(pod("p", **needy)) == {"dear"}
    assert world.scores(pod("p", scheduler="mine", **needy)) == {"cheap": 285, "dear": 165, "unpriced": 0}
    assert world.verdict(pod("p", annotations={LEAST: "new"})).endswith("which is not a number")


def test_only_the_annotations_that_a_plugin_reads_are_kept(install):
    install("class Mine(Rule): annotations = ('a/read',)")
    world = World(node("a"), pod("p", node="a", annotations={"a/read": "1", "a/secret": "2"}))
    assert world.snapshot.holds["uid-p"].pod.shape.annotations == {"a/read": "1"}


def test_the_example_once_installed_is_obeyed_by_berth_up_and_by_every_feature(
    cluster, replicas, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(pip_install_example(tmp_path)))
    cluster.create_all(NODES)
    config = written(tmp_path, profile("plain", {"score": off("CheapNodes")}), parallelism=4)
    replica = replicas.start(workers=1, sweep_interval=0, scheduler_config=config).wait_ready()
    cluster.create_all([pod("any", 1), pod("plain", 1, scheduler="plain")])
    cluster.create_all([pod(f"needs-{least}", annotations={LEAST: least}) for least in ("500", "600")])
    ask(cluster, "job", 2, template={"annotations": {LEAST: "500"}})

    answer(cluster, "job")
    assert recorded(cluster, "job") == {"dear": 2}
    refused(cluster, "needs-600")
    assert (
        "2 node(s) had too old a driver" in cluster.condition("Pod", "needs-600", "PodScheduled")["message"]
    )
    cluster.patch("Pod", "needs-600", {"metadata": {"annotations": {LEAST: "551"}}})
    cluster.patch("Node", "cheap", {"metadata": {"labels": {DRIVER: "560"}}})
    wanted = {"any": "cheap", "plain": "dear", "needs-500": "dear", "needs-600": "cheap"}
    eventually(lambda: all(map(cluster.node_of, wanted)))
    assert cluster.placements() == wanted
    assert replica.output().count("mean nothing to Berth: parallelism") == 1

    replica.kill()
    chosen = ["tests/contract/test_every_rule.py", "-k", "DriverVersion", "-p", "no:cacheprovider"]
    done = subprocess.run([sys.executable, "-m", "pytest", *chosen], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout  # it is 5 if no test was found


def test_a_broken_plugin_stops_berth_up_with_one_line(install, tmp_path, monkeypatch):
    install("import absent")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = subprocess.run([sys.executable, "-m", "berth_cli", "up"], cwd=ROOT, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode
    assert 'the plugin "Mine" (mine:Mine, from mine 2.0) is broken' in line
