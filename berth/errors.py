"""Errors that are shown to the user as one line."""


class UserError(Exception):
    """A mistake in the set-up or the input. The message names the value at fault and the cure."""
