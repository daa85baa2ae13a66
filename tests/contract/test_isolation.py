"""No code outside a rule names a rule or its message. `.importlinter` forbids importing one."""

import ast
import re
import sys
from pathlib import Path

from berth.placement.rule import Reason
from berth.placement.rules import RULES

ROOT = Path(__file__).parents[2]
_MODULES = {sys.modules[type(rule).__module__] for rule in RULES}
REASONS = [each for module in _MODULES for each in vars(module).values() if isinstance(each, Reason)]
CLASSES = {type(rule).__name__ for rule in RULES}
NAMES = CLASSES | {rule.plugin for rule in RULES} | {each.code for each in REASONS}
PHRASES = {part for each in REASONS for part in re.split(r"{\w+}", each.template) if len(part.split()) > 3}


def faults_in(source):
    """The strings that name a rule or quote its message, and the tests of what a refusal's text says."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            if node.value in NAMES or any(phrase in node.value for phrase in PHRASES):
                yield node.value
        elif isinstance(node, ast.Compare | ast.Call):
            text = ast.unparse(node)
            if re.search(r"( in |^re\.\w+\(.*)\w*refusal\.message|refusal\.message\.(starts|ends)with", text):
                yield text


def test_no_code_outside_the_rules_names_one():
    # A score shares its plugin's name, and `devices` is the device rules' own allocator.
    own = ("berth/placement/rules/", "berth/placement/scores/", "berth/placement/devices/")
    paths = (
        path
        for package in ("berth", "berth_cli", "state", "tasks", "workers")
        for path in (ROOT / package).rglob("*.py")
    )
    outside = [path for path in paths if not path.relative_to(ROOT).as_posix().startswith(own)]
    assert len(outside) > 100
    assert {path.name: found for path in outside if (found := [*faults_in(path.read_text())])} == {}


def test_each_way_of_naming_one_is_noticed():
    for source in (
        'rule.plugin == "NodePorts"',
        'cause.reason.code == "SpreadSkew"',
        'text = "resourceclaim not available on the node"',
        "ELSEWHERE in refusal.message",
        're.findall("[a-z]+", refusal.message)',
    ):
        assert any(faults_in(source)), source
