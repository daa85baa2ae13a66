"""Reading a KubeSchedulerConfiguration, and putting its profiles together."""

import json
import re
import subprocess

import pytest
import yaml

from berth.errors import UserError
from berth.placement.profile import ignored_fields, load_profiles
from berth.settings import load_settings
from tests.profiles.configs import HEADER, off, on, profile, written
from tests.support.constraints import REQUIRED, expression
from tests.support.processes import ROOT

EXAMPLE = ROOT / "examples/profiles/scheduler.yaml"
FIT, BALANCE = "NodeResourcesFit", "NodeResourcesBalancedAllocation"
WEIGHTS = {
    "TaintToleration": 3,
    "NodeAffinity": 2,
    "PodTopologySpread": 2,
    "InterPodAffinity": 2,
    FIT: 1,
    BALANCE: 1,
    "ImageLocality": 1,
    "VolumeBinding": 1,
    "DynamicResources": 2,
    "AutoscaleEnforcer": 1,
    "GangLocality": 20,
}
NEEDED = ("PrioritySort", FIT, "DefaultBinder")
ZONES = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}


def built(directory, plugins):
    path = written(directory, profile("mine", plugins))
    return load_profiles(load_settings(scheduler_config=path)).named["mine"]


def without(*names):
    return {name: weight for name, weight in WEIGHTS.items() if name not in names}


def added(*expressions):
    return {"addedAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": list(expressions)}]}}}


@pytest.mark.parametrize(
    ("plugins", "weights"),
    [
        (None, WEIGHTS),
        ({"score": off("ImageLocality", "SelectorSpread")}, without("ImageLocality")),
        ({"multiPoint": off("TaintToleration")}, without("TaintToleration")),
        ({"filter": off("TaintToleration")}, WEIGHTS),
        (
            {"multiPoint": on("TaintToleration", NodeAffinity=9)},
            WEIGHTS | {"TaintToleration": 1, "NodeAffinity": 9},
        ),
        ({"multiPoint": on(NodeAffinity=9), "score": on(NodeAffinity=4)}, WEIGHTS | {"NodeAffinity": 4}),
        ({"multiPoint": off("ImageLocality"), "score": on(ImageLocality=4)}, WEIGHTS | {"ImageLocality": 4}),
        ({"score": off("*") | on(ImageLocality=4)}, {"ImageLocality": 4}),
        ({"multiPoint": off("*") | on(*NEEDED)}, {FIT: 1}),
        ({"preScore": off("*"), "score": off("*")}, {}),
    ],
)
def test_scores_are_merged_as_kube_scheduler_merges_them(tmp_path, plugins, weights):
    scoring = built(tmp_path, plugins).scoring
    assert {score.plugin: weight for score, weight in scoring.alone + scoring.relative} == weights


def test_filters_that_are_named_run_first_and_unknown_fields_always_stop_a_pod(tmp_path):
    plugins = {
        "multiPoint": off("*") | on(*NEEDED, "TaintToleration"),
        "filter": on("NodePorts", "TaintToleration"),
    }
    mine = built(tmp_path, plugins)
    assert [rule.plugin for rule in mine.rules] == [
        "UnsupportedFields",
        "GangTopology",
        "TaintToleration",
        FIT,
        "NodePorts",
    ]
    assert not mine.preempts


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"extenders": [{"urlPrefix": "x"}]}, "extenders: Berth calls no extenders"),
        ({"apiVersion": "kubescheduler.config.k8s.io/v1beta3"}, "apiVersion: expected kubescheduler.config"),
        ({"kind": "ConfigMap"}, "kind: expected KubeSchedulerConfiguration"),
        ({"profile": []}, "profile: unknown field"),
        ({"podInitialBackoffSeconds": 11}, "podMaxBackoffSeconds: it must be at least"),
        ({"profiles": [profile(), profile()]}, 'profiles[1].schedulerName: "mine" is the name of an earlier'),
        ({"profiles": [profile(), {}]}, "profiles[1].schedulerName: each of several profiles needs a name"),
        (profile("Mine"), "profiles[0].schedulerName: use lower-case"),
        (profile(plugins={"scoring": {}}), "plugins.scoring: unknown extension point"),
        (
            profile(plugins={"permit": on("Coscheduling")}),
            'permit.enabled[0].name: unknown plugin "Coscheduling"',
        ),
        (profile(plugins={"score": off("ImageLocalty")}), 'did you mean "ImageLocality"?'),
        (profile(plugins={"score": on("NodePorts")}), '"NodePorts" is not a score plugin'),
        (profile(plugins={"score": on(FIT, FIT)}), f'score.enabled[1]: "{FIT}" is enabled twice'),
        (profile(plugins={"score": on(NodeAffinity=-1)}), "score.enabled[0].weight: "),
        (
            profile(plugins={"filter": off("NodePorts", FIT)}),
            f'filter.disabled[1]: "{FIT}" cannot be turned off',
        ),
        (profile(plugins={"filter": off("*")}), f'filter.disabled[0]: "{FIT}" cannot be turned off'),
        (profile(plugins={"multiPoint": off(FIT)}), f'multiPoint.disabled[0]: "{FIT}" cannot be turned off'),
        (profile(plugins={"bind": off("*")}), '"DefaultBinder" cannot be turned off'),
        (
            profile(plugins={"preBind": off("VolumeBinding")}),
            '"VolumeBinding" cannot be turned off at preBind',
        ),
        (profile(Coscheduling={}), 'pluginConfig[0].name: unknown plugin "Coscheduling"'),
        (profile(NodePorts={"any": 1}), "pluginConfig[0].args.any: unknown field"),
        (profile(NodeResourcesFit={"kind": "Other"}), "args.kind: expected NodeResourcesFitArgs"),
        (profile(NodeResourcesFit={"scoringStrategy": {}}), "scoringStrategy.type: it is required"),
        (profile(NodeResourcesFit={"scoringStrategy": {"type": "Most"}}), "args.scoringStrategy.type: "),
        (
            profile(NodeResourcesFit={"scoringStrategy": {"type": "RequestedToCapacityRatio"}}),
            "needs requested",
        ),
        (
            profile(NodeResourcesFit={"ignoredResourceGroups": ["a.com/b"]}),
            "ignoredResourceGroups: a group is",
        ),
        (profile(**{BALANCE: {"resources": [{"name": "cpu", "weight": 2}]}}), "no weight but 1"),
        (profile(NodeAffinity=added(expression("a", "Is", "b"))), "matchExpressions[0].operator"),
        (profile(NodeAffinity=added(expression("a", "In"))), 'In on "a" takes values'),
        (profile(PodTopologySpread={"defaultConstraints": [ZONES]}), "need defaultingType: List"),
        (profile(InterPodAffinity={"hardPodAffinityWeight": 101}), "args.hardPodAffinityWeight: "),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_its_place(tmp_path, given, said):
    path = written(tmp_path, given) if "schedulerName" in given else written(tmp_path, **given)
    with pytest.raises(UserError, match=rf"^{path}:\d+: .*{re.escape(said)}"):
        load_profiles(load_settings(scheduler_config=path))


def test_the_line_is_that_of_the_entry_at_fault(tmp_path):
    lines = EXAMPLE.read_text().replace("- name: PodTopologySpread", "- name: Spread").splitlines()
    (tmp_path / "c.yaml").write_text("\n".join(lines))
    line = lines.index("      - name: Spread") + 1
    with pytest.raises(UserError, match=rf"c.yaml:{line}: .* profiles\[1\].pluginConfig\[1\].name: unknown"):
        load_profiles(load_settings(scheduler_config=tmp_path / "c.yaml"))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "is empty"),
        ("# none\n", "is empty"),
        (yaml.safe_dump_all([HEADER, HEADER]), ":4: a second document"),
    ],
)
def test_a_file_holds_one_configuration(tmp_path, text, said):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(UserError, match=said):
        load_settings(scheduler_config=tmp_path / "c.yaml")


def test_json_from_windows_is_the_same_configuration(tmp_path):
    text = json.dumps(yaml.safe_load(EXAMPLE.read_text()), indent="\t", sort_keys=True)
    (tmp_path / "c.json").write_text(text, encoding="utf-16", newline="\r\n")
    assert load_settings(scheduler_config=tmp_path / "c.json").scheduler_config == (
        load_settings(scheduler_config=EXAMPLE).scheduler_config
    )


def test_what_means_nothing_here_is_noted(tmp_path):
    mine = profile(DefaultPreemption={"minCandidateNodesAbsolute": 5}) | {"percentageOfNodesToScore": 5}
    path = written(tmp_path, mine, parallelism=4, leaderElection={"leaderElect": True}, clientConnection={})
    settings = load_settings(scheduler_config=path)
    assert load_profiles(settings).named["mine"].preempts
    assert ignored_fields(settings.scheduler_config) == [
        *("clientConnection", "leaderElection", "parallelism", "percentageOfNodesToScore"),
        "DefaultPreemption's minCandidateNodesAbsolute",
    ]


def test_names_add_up_and_variables_override_the_files_backoff(tmp_path, monkeypatch):
    path = written(tmp_path, podInitialBackoffSeconds=3, podMaxBackoffSeconds=30)
    monkeypatch.setenv("BERTH_SCHEDULER_CONFIG", str(path))
    assert load_settings().scheduler_names == ("berth", "default-scheduler")
    monkeypatch.setenv("BERTH_SCHEDULER_NAMES", "a,default-scheduler,b")
    monkeypatch.setenv("BERTH_POD_MAX_BACKOFF", "20")
    settings = load_settings()
    assert settings.scheduler_names == ("a", "default-scheduler", "b")
    assert (settings.pod_initial_backoff, settings.pod_max_backoff) == (3, 20)
    assert load_settings(**settings.model_dump(mode="json", exclude_defaults=True)) == settings


def test_the_defaults_that_kube_scheduler_writes_out_are_berths_default_profile(sandbox, tmp_path):
    def parts(mine):
        scores = {(type(score), weight) for score, weight in mine.scoring.alone + mine.scoring.relative}
        return [type(rule) for rule in mine.rules], scores, mine.preempts

    path = tmp_path / "written.yaml"
    flags = [f"--kubeconfig={sandbox.kubeconfig}", "--secure-port=0", f"--write-config-to={path}"]
    subprocess.run([sandbox.bin / "kube-scheduler", *flags], check=True, capture_output=True)
    # 1.34 has no score for devices, and so writes no weight. 1.35 writes this one.
    path.write_text(
        path.read_text().replace("DynamicResources\n        weight: 0", "DynamicResources\n        weight: 2")
    )
    named, default = load_profiles(load_settings(scheduler_config=path))
    assert parts(named["default-scheduler"]) == parts(default)
