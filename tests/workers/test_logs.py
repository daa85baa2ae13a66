import json
import logging
import sys

from workers.logs import JsonLines, TextLines


def record(message, **fields):
    return logging.makeLogRecord(
        {"msg": message, "levelname": "INFO", "name": "x", "created": 0.5, "process": 7} | fields
    )


def failure():
    try:
        raise ValueError("at redis://:hunter2@db")
    except ValueError:
        return record("failed", exc_info=sys.exc_info())


def test_text_stays_on_one_line_with_its_extra_fields():
    line = TextLines("worker").format(record("a\nb\x1b[31m \udc80", pod="p\r", count=3))
    assert line == r"1970-01-01T00:00:00.500Z info    worker[7] a\nb\x1b[31m \udc80 pod=p\r count=3"


def test_json_keeps_numbers_and_no_extra_field_replaces_a_standard_one():
    fields = json.loads(JsonLines("worker").format(record("a\nb", count=3, role="other", odd={1})))
    assert fields == {
        "time": "1970-01-01T00:00:00.500Z",
        "level": "info",
        "role": "worker",
        "pid": 7,
        "logger": "x",
        "message": "a\nb",
        "count": 3,
        "odd": "{1}",
    }


def test_no_password_shows_in_a_message_a_field_or_a_traceback():
    records = [record("to rediss://u:hunter2@db/0"), record("", url="unix:///s?password=hunter2"), failure()]
    for lines in (TextLines("up"), JsonLines("up")):
        for line in map(lines.format, records):
            assert "hunter2" not in line
            assert "***" in line


def test_a_traceback_is_indented_under_its_record():
    first, *rest = TextLines("up").format(failure()).splitlines()
    assert first.endswith("failed")
    assert rest[0] == "    Traceback (most recent call last):"
    assert all(line.startswith("    ") for line in rest)
