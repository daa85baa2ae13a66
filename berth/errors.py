"""Errors that are shown to the user as one line."""

FieldPath = tuple[str | int, ...]


class UserError(Exception):
    """A mistake in the set-up or the input. The message names the value at fault and the cure."""


class Mistake(Exception):
    """A mistake at one field of a manifest. Whoever read the file adds its name and the line."""

    def __init__(self, path: FieldPath, cause: str) -> None:
        super().__init__(cause)
        self.path = path
        self.cause = cause
