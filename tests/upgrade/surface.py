"""What scripts and dashboards rely on, seen from outside, as lines that can be compared across releases.

`ask` runs the `berth` command, and gives what it printed.
"""

import json
import re

from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import ROOT

_QUESTIONS = (
    "status",
    "nodes",
    "requests -A",
    "why pod/stranger",
    "why pod/db-runner",
    "why provreq/booked",
    "why provreq/ordered",
    "why vm/db",
    "doctor",
    "plan -f {examples}/training.yaml --cluster {examples}/cluster.yaml",
    "plan -f {examples}/shop.yaml",
)
_PATHS = ("/healthz", "/readyz", "/metrics", "/")
_FLAG = re.compile(r"(?m)^  ((?:-[\w-]+(?:, )?)+)")


def flags(ask):
    commands = re.findall(r"(?m)^  ([a-z]+) ", ask("--help").partition("Commands:")[2])
    return {
        " ".join([*command, flag])
        for command in ([], *([each] for each in commands))
        for spellings in _FLAG.findall(ask(*command, "--help"))
        for flag in spellings.split(", ")
    }


def routes(replica):
    return {f"GET {path}: {replica.get(path)[0]}" for path in _PATHS}


def metrics(replica):
    lines = set()
    for family in text_string_to_metric_families(replica.get("/metrics")[1]):
        lines.add(f"{family.type} {family.name}")
        for sample in family.samples:
            lines.add(f"{sample.name}{{{','.join(sorted(sample.labels))}}}")
    return lines


def json_keys(ask):
    lines = set()
    for question in _QUESTIONS:
        words = [word.format(examples=ROOT / "examples/plan") for word in question.split()]
        lines |= {f"{question}: {leaf}" for leaf in _leaves(json.loads(ask(*words, "-o", "json")))}
    return lines


def _leaves(value, path=""):
    if isinstance(value, dict | list):
        yield path or "."
        for key, each in value.items() if isinstance(value, dict) else ((None, each) for each in value):
            yield from _leaves(each, f"{path}[]" if key is None else f"{path}.{key}")
    else:
        yield path
        if value is not None:
            yield f"{path} is {'a number' if type(value) in (int, float) else type(value).__name__}"
