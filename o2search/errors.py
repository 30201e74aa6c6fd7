"""The error that users are meant to read."""


class O2SearchError(Exception):
    """A fault in the user's input or surroundings; its message names the thing and the cause."""
