"""Keeps an exception in one feature from stopping the others."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

from cotenant.policy.node.feature import Feature

log = logging.getLogger(__name__)


class Faults:
    """For one thread."""

    def __init__(self) -> None:
        self.failed: set[Feature[Any]] = set()
        """In this round."""
        self.count = 0
        self._logged: set[Feature[Any]] = set()

    def start_round(self) -> None:
        self._logged, self.failed = self.failed, set()

    @contextlib.contextmanager
    def contain(self, feature: Feature[Any] | None) -> Iterator[None]:
        try:
            yield
        except Exception:
            if feature is None:
                raise
            if feature not in self._logged | self.failed:
                log.exception("a feature failed", extra={"feature": feature.name})
            self.failed.add(feature)
            self.count += 1
