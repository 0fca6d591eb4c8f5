"""Keeps an exception in one part of protection from stopping the others."""

import contextlib
import logging
from collections.abc import Iterator

log = logging.getLogger(__name__)


class Faults:
    def __init__(self) -> None:
        self.parts: set[str] = set()
        """Those that have failed in this round."""
        self._earlier: set[str] = set()

    def start_round(self) -> None:
        self._earlier, self.parts = self.parts, set()

    @contextlib.contextmanager
    def contained(self, part: str) -> Iterator[None]:
        try:
            yield
        except Exception:
            self.parts.add(part)
            if part not in self._earlier:
                log.exception("a part of protection failed", extra={"part": part})
