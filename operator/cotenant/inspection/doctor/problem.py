"""What a check finds."""

from enum import StrEnum

from cotenant.inspection.cluster_reader import Output


class Severity(StrEnum):
    ERROR = "error"  # Something that was asked for does not happen.
    WARNING = "warning"


class Problem(Output, kw_only=True):
    severity: Severity = Severity.ERROR
    reason: str
    message: str
    remedy: str
    nodes: list[str] = []  # noqa: RUF012 - msgspec makes a new list for each.
    command: str | None = None
