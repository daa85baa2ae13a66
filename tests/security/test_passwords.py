"""However a Redis URL is written, its password is not shown."""

import logging

import pytest

from berth.errors import UserError
from berth.settings import Settings, load_settings, masked
from tasks.app import make_app
from workers.logs import JsonLines, TextLines

URLS = [
    "redis://:hunter2@127.0.0.1:1/0",
    "redis://me:a;hunter2@127.0.0.1:1",
    "redis://me:a:b@hunter2@127.0.0.1:1",
    "redis://me@corp:hunter2@127.0.0.1:1",
    "redis://127.0.0.1:1?password=hunter2",
    "rediss://me:hunter2@[::1]:1/2?ssl_password=hunter2",
    "unix://:hunter2@/nonexistent/redis.sock",
    "unix:///nonexistent/redis.sock?db=1&password=hunter2",
    "redis+sentinel://:hunter2@127.0.0.1:1,127.0.0.1:2/main?sentinel_password=hunter2",
]


@pytest.mark.parametrize("url", URLS)
def test_errors_logs_and_celery_hide_the_password(url):
    settings = Settings(redis_url=url)
    app = make_app(settings)
    record = logging.makeLogRecord({"msg": f"cannot reach {url}: refused", "levelname": "ERROR", "url": url})
    shown = [
        masked(f"Redis at {url} is away"),
        repr(settings),
        *(lines("worker").format(record) for lines in (JsonLines, TextLines)),
        str(app.conf.table()),
        app.connection().as_uri(),
    ]
    assert [text for text in shown if "hunter2" in text] == []


@pytest.mark.parametrize(
    "password", ["hunter2/a", "hunter2#a", "hunter2?a", "12/hunter2", "hunter2 a", "[hunter2]", "//hunter2"]
)
def test_a_password_that_would_be_taken_for_an_address_is_refused_unseen(password):
    with pytest.raises(UserError, match="percent-encode") as raised:
        load_settings(redis_url=f"redis://:{password}@127.0.0.1:1/0")
    assert "hunter2" not in str(raised.value)
