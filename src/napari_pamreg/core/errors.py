"""The error that users are meant to read."""


class PamregError(ValueError):
    """Input that cannot be used. The message is one line that names the cause and, if there is one, the fix."""
