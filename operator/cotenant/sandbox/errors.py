"""The one error that the sandbox shows to people."""


class SandboxError(Exception):
    """Something could not be installed, started or stopped. The text says what to do about it."""
