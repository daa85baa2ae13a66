"""What goes to the API server and what comes back."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from berth.kube.decoding import decode

Json = dict[str, Any]

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"

NO_ANSWER = 0
FENCED = -1


class Call(NamedTuple):
    method: str
    path: str
    body: Any = None
    content_type: str = "application/json"
    params: Mapping[str, str] | None = None
    expires: float = math.inf
    """A write is fenced, and so not sent, after this `time.monotonic`."""


class ApiError(Exception):
    """A call that did not succeed."""

    def __init__(self, status: int, message: str, retry_after: float | None = None) -> None:
        super().__init__(status, message, retry_after)
        self.status = status
        self.message = message
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"{self.message} (HTTP {self.status})" if self.status > 0 else self.message


class Reply:
    """The outcome of one call. The body is parsed only if someone asks for it."""

    __slots__ = ("_parsed", "body", "retry_after", "status")

    def __init__(self, status: int, body: bytes = b"", retry_after: float | None = None) -> None:
        self.status = status
        self.retry_after = retry_after
        self.body = body
        self._parsed: Json | None = None

    def __repr__(self) -> str:
        return f"Reply({self.status})" if self.ok else f"Reply({self.status}, {self.message!r})"

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def unknown(self) -> bool:
        """Whether a write may have happened, or may yet happen."""
        return self.status == NO_ANSWER or self.status >= 500

    @property
    def may_yet_work(self) -> bool:
        """Whether the call failed for a passing reason, not for what it asked."""
        return self.unknown or self.status in (FENCED, 401, 429)

    @property
    def message(self) -> str:
        """The server's explanation, or the network error."""
        try:
            return str(self.json()["message"])
        except (ApiError, KeyError):
            return self._text() or f"HTTP {self.status}"

    def json(self) -> Json:
        if self._parsed is None:
            try:
                parsed = decode(self.body)
            except ValueError:
                parsed = None
            if not isinstance(parsed, dict):
                raise ApiError(self.status, f"the answer is not a JSON object: {self._text()!r}")
            self._parsed = parsed
        return self._parsed

    def checked(self) -> Json:
        """The body of a successful call; raises `ApiError` for any other."""
        if not self.ok:
            raise ApiError(self.status, self.message, self.retry_after)
        return self.json()

    def _text(self) -> str:
        return " ".join(self.body[:300].decode(errors="replace").split())
