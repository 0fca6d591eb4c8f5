"""How a call to an API server fails. `except ApiError` catches every way."""

from collections.abc import Sequence

from cotenant.api.objects import Object

MAX_MESSAGE_CHARS = 4096


class ApiError(Exception):
    """`code` is the HTTP status, or 0 when no usable answer came.

    `causes` holds the Status's `details.causes`, each with `reason`, `field` and `message`.
    """

    def __init__(
        self,
        message: str,
        *,
        code: int = 0,
        reason: str = "",
        causes: Sequence[Object] = (),
        retry_after_seconds: float | None = None,
    ) -> None:
        self.code = code
        self.reason = reason[:MAX_MESSAGE_CHARS] or type(self).__name__
        self.message = message[:MAX_MESSAGE_CHARS]
        self.causes = list(causes)
        self.retry_after_seconds = retry_after_seconds
        super().__init__(f"{self.message} (HTTP {code})" if code else self.message)


class NotFound(ApiError):
    """The object, or its kind, does not exist."""


class Conflict(ApiError):
    """The object exists already, has changed since it was read, or has a field of another owner."""


class Expired(ApiError):
    """The server no longer has the history that a watch or a continue token asks for."""


class Unreachable(ApiError):
    """The connection failed, broke or went silent. A write may still have been carried out."""


class BadResponse(ApiError):
    """The answer is malformed, cut short or beyond a size limit."""


def refusal(
    code: int,
    *,
    reason: str,
    message: str,
    causes: Sequence[Object] = (),
    retry_after_seconds: float | None = None,
) -> ApiError:
    """Return the error for a failure that the server has reported."""
    kind = {404: NotFound, 409: Conflict, 410: Expired}.get(code, ApiError)
    return kind(message, code=code, reason=reason, causes=causes, retry_after_seconds=retry_after_seconds)
