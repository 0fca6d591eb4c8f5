"""Which fields of a spec an API server's refusal is about."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from cotenant.policy.config.fields import Path

_UNDECLARED = re.compile(r"\.(spec\.\S+): (field not declared in schema|expected [^,\n]+)")


def refused_fields(
    message: str, causes: Iterable[Mapping[str, Any]], sent: Iterable[Path]
) -> dict[Path, str]:
    """Map each sent field that the refusal names, itself or by a parent or an item, to the server's words."""
    named = dict(_UNDECLARED.findall(message))
    named |= {
        cause["field"]: cause.get("message", "")
        for cause in causes
        if cause.get("field", "").startswith("spec.")
    }
    return {
        path: words
        for path in sent
        for place, words in named.items()
        if _within(".".join(("spec", *path)), place) or _within(place, ".".join(("spec", *path)))
    }


def _within(inner: str, outer: str) -> bool:
    return inner == outer or inner.startswith((f"{outer}.", f"{outer}["))
