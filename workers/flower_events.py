"""Feeds Flower the workers' events, and is back within a second of a Redis outage's end.

Flower's own loop doubles its pause without limit, so an hour's outage would leave it blind for another hour.
"""

import logging
import time
from collections.abc import Callable
from typing import Any

from flower.events import EventReceiver

from berth.settings import masked

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0


def capture_events(app: Any, on_event: Callable[[Any], None]) -> None:
    last_error = ""
    while True:
        try:
            with app.connection() as connection:
                receiver = EventReceiver(connection, handlers={"*": on_event}, app=app)
                receiver.connect_max_retries = 0  # kombu's own pauses grow too
                last_error = ""
                receiver.capture(limit=None, timeout=None, wakeup=True)
        except Exception as error:  # as in Flower's loop: nothing may end this thread
            if str(error) != last_error:
                log.warning("waiting for Redis: %s", masked(last_error := str(error)))
        time.sleep(_RETRY_SECONDS)
