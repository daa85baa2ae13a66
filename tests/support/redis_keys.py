"""The Redis keys that the source names, each by its first part: `used` stands for `used:<node>`."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SCRIPTS = sorted((ROOT / "state/lua").rglob("*.lua"))

_NAME = r"([a-z][a-z-]*)"
_IN_LUA = re.compile(
    rf"(?:root \.\. \(?(?:\w+ and )?|\b(?:number_at|json_at|table_at|hash|walk)\(|local feed = )'{_NAME}"
)
_IN_QUEUE = re.compile(r"\b(?:at|in_lane)\((?:q|'\w+'|batch\.queue),")
_SHARED_IN_LUA = re.compile(rf"ARGV\[1\] \.\. ':{_NAME}")
_IN_PYTHON = re.compile(rf"\b(?:store|self)\.key\(f?\"{_NAME}")
_SHARED_IN_PYTHON = re.compile(rf"prefix}}:{_NAME}")
_QUEUE_PART = re.compile(
    rf"(?:\bat\([^,()]+, |\bin_lane\([^,()]+, (?:[^,()]+|queue\.home\(q\)), )'{_NAME}"
    rf"|queue\.hashes\(q\)\.{_NAME}|\bstored\.(shapes|users)\b"
)


def in_script(path):
    """Those that outlive epochs begin with a colon."""
    code = re.sub(r"-- .*", "", path.read_text())
    shared = {f":{name}" for name in _SHARED_IN_LUA.findall(code)}
    return {*_IN_LUA.findall(code), *shared, *(["queue"] if _IN_QUEUE.search(code) else [])}


def in_header(path):
    listed = re.search(r"^-- Keys: ((?:.*,\n--)*.*)\.$", path.read_text(), re.MULTILINE)
    return set(re.findall(r":?[a-z][a-z-]*", listed[1])) if listed else set()


def in_source():
    python = "".join(
        path.read_text()
        for package in ("state", "tasks", "workers", "berth_cli")
        for path in (ROOT / package).rglob("*.py")
    )
    shared = {f":{name}" for name in _SHARED_IN_PYTHON.findall(python)}
    return set().union(*map(in_script, SCRIPTS), _IN_PYTHON.findall(python), shared)


def queue_parts():
    return {"".join(groups) for path in SCRIPTS for groups in _QUEUE_PART.findall(path.read_text())}
