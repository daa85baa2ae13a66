"""Logs on stderr, a line a record, as text or JSON. `extra=` fields are kept, and no URL shows a password."""

import logging
import re
import sys
from datetime import UTC, datetime

import orjson

from berth.settings import Settings, masked
from berth.text import one_line

_URL = re.compile(r"\b[a-z][a-z0-9+]{1,15}://\S+")
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "data"}  # `data` is Celery's
# These report every task, request or connection at INFO.
_CHATTY = ("celery", "kombu", "flower", "tornado", "aiohttp.access")


def configure(settings: Settings, role: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonLines(role) if settings.log_format == "json" else TextLines(role))
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    logging.basicConfig(level=level, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _CHATTY:
        logging.getLogger(name).setLevel(
            logging.INFO if level == logging.DEBUG else max(level, logging.WARNING)
        )


class _Lines(logging.Formatter):
    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def fields(self, record: logging.LogRecord) -> dict[str, object]:
        extra = {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
        if record.exc_info:
            extra["traceback"] = self.formatException(record.exc_info)
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z",
            "level": record.levelname.lower(),
            "role": self._role,
            "pid": record.process,
            "logger": record.name,
            "message": record.getMessage(),
        }
        return {name: _presentable(value) for name, value in (fields | extra | fields).items()}


class JsonLines(_Lines):
    def format(self, record: logging.LogRecord) -> str:
        return orjson.dumps(self.fields(record)).decode()


class TextLines(_Lines):
    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        head = "{time} {level:<7} {role}[{pid}] {message}".format_map(fields)
        traceback = str(fields.pop("traceback", "")).splitlines()
        extra = [f"{name}={value}" for name, value in fields.items() if name not in _HEAD_FIELDS]
        return "\n    ".join(map(one_line, [" ".join([head, *extra]), *traceback]))


_HEAD_FIELDS = ("time", "level", "role", "pid", "logger", "message")


def _presentable(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    text = str(value).encode(errors="backslashreplace").decode()
    return _URL.sub(lambda url: masked(url[0]), text)
