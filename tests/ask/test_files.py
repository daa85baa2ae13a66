"""`berth plan` reads files as people save them, and names the place of a mistake."""

import codecs
import json

import pytest
import yaml

from berth.manifests import yaml_values
from berth_cli.ask.plan import MOST_WORKLOAD_MIB
from tests.support.processes import ROOT

EXAMPLES = ROOT / "examples" / "plan"
CLUSTER = EXAMPLES / "cluster.yaml"
SHOP = (EXAMPLES / "shop.yaml").read_text()
OBJECTS = list(yaml.safe_load_all(SHOP))
LIST = {"apiVersion": "v1", "items": OBJECTS, "kind": "List"}
PLANNED = """\
NAMESPACE  WORKLOAD           FITS  PODS  WHERE
shop       statefulset/cache  yes   2/2   node-1, node-2
shop       deployment/web     yes   4/4   node-1 (2), node-2 (2)

Everything fits: 6 pods.
"""

FORMS = {
    "plain": SHOP,
    "BOM": codecs.BOM_UTF8 + SHOP.encode(),
    "BOM in each part": "\ufeff" + SHOP.replace("---", "\ufeff---"),
    "CRLF": SHOP.replace("\n", "\r\n"),
    "PowerShell": SHOP.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": SHOP.encode("utf-16-be"),
    "Windows code page": f"# caf\xe9\n{SHOP}".encode("cp1252"),
    "empty documents": "---\n# nothing\n---\n" + SHOP + "---\n---\n...\n",
    "other order": yaml.safe_dump_all(reversed(OBJECTS)),
    "List": yaml.safe_dump(LIST),
    "List in a List": yaml.safe_dump(LIST | {"items": [LIST]}),
    "flow style": yaml.safe_dump_all(OBJECTS, default_flow_style=True),
    "JSON List": json.dumps(LIST, indent="\t"),
    "JSON array": json.dumps(OBJECTS),
    "JSON values in a row": "".join(json.dumps(each, indent=2) for each in OBJECTS),
    "JSON with comments": "// shop\n" + json.dumps(LIST, indent=1).replace('"kind"', '/* a */ "kind"'),
    "JSON with an emoji": json.dumps(LIST).replace("hello", r"\ud83d\ude00"),
    "bare numbers": SHOP.replace("512Mi", "536870912").replace("8Gi", "8.589934592e9"),
    "merge keys": SHOP.replace("matchLabels:\n      app: web", "matchLabels: &l\n      app: web").replace(
        "labels:\n        app: web", "labels:\n        <<: *l"
    ),
    "nulls": SHOP.replace("image: nginx", "image: nginx\n          env:"),
    "a kind of another group": SHOP + "---\napiVersion: batch.volcano.sh/v1alpha1\nkind: Job\n",
}


@pytest.fixture
def read(ask, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(content):
        (tmp_path / "in.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return ask("plan", "-f", "in.yaml", "--cluster", CLUSTER)

    return run


@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_saving_gives_the_same_plan(read, form):
    answer = read(FORMS[form])
    assert (answer.code, answer.out) == (0, PLANNED)
    assert answer.err.startswith("note: not planned: 1 ConfigMap")


def test_it_reads_without_the_c_loader(read, monkeypatch):
    monkeypatch.setattr(yaml_values, "_LOADER", yaml.SafeLoader)
    assert read(SHOP).out == PLANNED
    assert "in.yaml:8: a tab" in read(SHOP.replace("  replicas: 4", "\treplicas: 4")).err


def test_either_file_can_be_standard_input_and_a_folder_is_its_files(ask, tmp_path):
    assert ask("plan", "-f", "-", "--cluster", CLUSTER, stdin=SHOP.encode("utf-16")).out == PLANNED
    for number, each in enumerate(OBJECTS):
        (tmp_path / f"{number}.json").write_text(json.dumps(each))
    assert ask("plan", "-f", tmp_path, "--cluster", "-", stdin=CLUSTER.read_bytes()).out == PLANNED
    assert "only once" in ask("plan", "-f", "-", "--cluster", "-").err


RESOURCES = "Deployment web: spec.template.spec.containers[0].resources"
BOMB = "a: &a0 [x, x]\n" + "".join(f"k{n}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
MISTAKES = {
    "512mb": (
        SHOP.replace("512Mi", "512mb"),
        f'23: {RESOURCES}.requests.memory: "512mb" is not a quantity; did you mean 512Mi?',
    ),
    "field": (
        SHOP.replace("requests:", "reqests:"),
        f'21: {RESOURCES}.reqests: unknown field; did you mean "requests"?',
    ),
    "field's case": (
        SHOP.replace("replicas: 2", "Replicas: 2"),
        "39: StatefulSet cache: spec.Replicas: unknown field; did",
    ),
    "misplaced field": (SHOP.replace("resources:\n            req", "req"), "it may belong under resources"),
    "resource": (
        SHOP.replace("memory: 512", "memroy: 512"),
        '.memroy: unknown resource; did you mean "memory"?',
    ),
    "resource without a domain": (SHOP.replace("cpu: 1.5", "gpu: 1"), "as nvidia.com/gpu does"),
    "kind": (
        SHOP.replace("kind: Deployment", "kind: Deploymnet"),
        '3: Deploymnet web: kind: unknown kind; did you mean "Deployment"?',
    ),
    "version": (
        SHOP.replace("apps/v1", "v1", 1),
        '2: Deployment web: apiVersion: "v1" has no Deployment; write apps/v1',
    ),
    "tab": (SHOP.replace("  replicas: 4", "\treplicas: 4"), "8: a tab"),
    "no-break space": (
        SHOP.replace("  replicas: 4", "\xa0\xa0replicas: 4"),
        "8: wrong indentation (this line has a no-break",
    ),
    "no-break space after a key": (SHOP.replace(": ", ":\xa0", 1), "has a no-break space"),
    "spaces around a kind": ('{"apiVersion": "batch/v1", "kind": " Job "}', 'did you mean "Job"?'),
    "Markdown": (f"```yaml\n{SHOP}```\n", "1: a Markdown fence"),
    "full-width kind": (
        SHOP.replace("Deployment", "".join(chr(ord(c) + 0xFEE0) for c in "Deployment")),
        "unknown kind",
    ),
    "no separator": (SHOP.replace("---\n", ""), '24: "apiVersion" is given twice; put --- between documents'),
    "negative": (SHOP.replace("cpu: 1.5", "cpu: -1"), "-1 is below zero"),
    "above the limit": (
        SHOP.replace("512Mi", "512Mi\n            limits: {cpu: 1}"),
        "1.5 is above its limit of 1",
    ),
    "decimal comma": (SHOP.replace("cpu: 1.5", "cpu: 1,5"), "'1,5' is not a quantity"),
    "count as text": (
        SHOP.replace("replicas: 4", "replicas: four"),
        'expected a whole number, and found "four"',
    ),
    "huge count": (
        SHOP.replace("replicas: 4", "replicas: 2000000000"),
        "outside the limits of 0 and 100,000",
    ),
    "unquoted label": (
        SHOP.replace("app: web", "app: yes"),
        "11: Deployment web: spec.selector.matchLabels.app: expected text",
    ),
    "missing dash": (
        SHOP.replace("- name: web", "  name: web"),
        "17: Deployment web: spec.template.spec.containers: expected a list",
    ),
    "twice": (SHOP + "---\n" + SHOP, "Deployment web: it is also defined at in.yaml:2"),
    "template": (SHOP.replace("replicas: 4", "replicas: {{ .Values.n }}"), "render it first"),
    "in a List": (yaml.safe_dump(LIST).replace("8Gi", "8GB"), "StatefulSet cache: spec.template"),
    "in later JSON": (
        "{}\n\n" + json.dumps(OBJECTS[0], indent=1).replace("512Mi", "x"),
        "31: Deployment web",
    ),
    "JSON key twice": ('{\n"kind": "Pod",\n"kind": "Job"}', '3: "kind" is given twice'),
    "cut JSON": (json.dumps(LIST, indent=1)[:200], "not valid JSON"),
    "kubectl's table": ("NAME  READY\nweb   1/1\n", "1: expected a Kubernetes object"),
    "binary": (b"\x1f\x8b\x08\x00", "not a YAML or JSON text"),
    "empty": ("", "no Pod, Deployment"),
    "deep YAML": ("a: " + "[" * 10**6, "1: nested deeper than the limit of 100 levels"),
    "deep JSON": ("[" * 10**6, "1: nested deeper than the limit of 100 levels"),
    "deep by aliases": (
        "a: &a0 []\n" + "".join(f"k{n}: &a{n + 1} [*a{n}]\n" for n in range(200)),
        "nested deeper",
    ),
    "alias bomb": (BOMB, "aliases expand past the limit of 1,000,000 values"),
    "alias of itself": ("a: &a [*a]", "*a names no anchor"),
    "control characters": (SHOP.replace("requests:", '"\\e[2Jx":'), r"resources.\x1b[2Jx: unknown field"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_names_the_file_the_place_and_the_cause(read, case):
    content, expected = MISTAKES[case]
    answer = read(content)
    last = answer.err.splitlines()[-1]
    assert (answer.code, answer.out) == (2, "")
    assert last.startswith("berth: in.yaml:")
    assert expected in last


def test_oversized_input_is_refused_unread(ask, tmp_path):
    with (tmp_path / "big").open("wb") as big:
        big.truncate((MOST_WORKLOAD_MIB << 20) + 1)
    assert "larger than the limit of 64 MiB" in ask("plan", "-f", big.name, "--cluster", CLUSTER).err
    endless = b" " * (65 << 20)
    assert "standard input is larger" in ask("plan", "-f", "-", "--cluster", CLUSTER, stdin=endless).err


def test_a_saved_cluster_may_have_newer_fields_but_no_slips(ask):
    def planned(old, new):
        saved = CLUSTER.read_text().replace("    name: node-1\n", "    name: node-1\n    uid: abc\n")
        return ask(
            "plan", "-f", EXAMPLES / "shop.yaml", "--cluster", "-", stdin=saved.replace(old, new).encode()
        )

    room = "uid: abc\n  spec: {}\n  status:\n    allocatable:"
    assert planned("uid: abc\n  spec: {}", "uid: abc\n  spec: {futureKnob: 1}").out == PLANNED
    assert 'did you mean "allocatable"?' in planned(room, room.replace("allocatable", "allocatible")).err
    assert "standard input:36: Node node-1: status.allocatable.memory" in planned("32Gi", "32gb").err
