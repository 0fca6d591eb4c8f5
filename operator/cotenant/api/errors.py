"""How a user's mistake is told: object, field, cause and remedy."""

import json

MAX_QUOTED_CHARS = 80


def printable(text: str) -> str:
    """Escape what a terminal or a log would act on, such as line breaks and control sequences."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() else json.dumps(char)[1:-1].replace("\x7f", r"\x7f") for char in text
    )


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def quoted(value: object) -> str:
    """Show a user's value as JSON, on one short line."""
    if isinstance(value, str):
        value = shortened(value, MAX_QUOTED_CHARS)
    text = json.dumps(value, ensure_ascii=False, default=str)[: 2 * MAX_QUOTED_CHARS]
    return shortened(printable(text), MAX_QUOTED_CHARS + 2)


class InvalidField(ValueError):
    """A mistake in a user's object. The same text serves a denial, an Event and the terminal."""

    reason = "InvalidField"

    def __init__(self, *, obj: str, field: str, cause: str, remedy: str) -> None:
        super().__init__(printable(f"{obj}: {field}: {cause}; {remedy}"))
        self.obj = obj
        self.field = field
        self.cause = cause
        self.remedy = remedy
