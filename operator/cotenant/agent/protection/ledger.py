"""Journals the cgroup values that protection lays over those of others, and takes them off again."""

import logging
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from cotenant.agent import metrics
from cotenant.api.journal import FileChange
from cotenant.linux.cgroups import Cgroups
from cotenant.linux.journal import Journal

log = logging.getLogger(__name__)


class Change(NamedTuple):
    """All three texts are as the kernel gives them."""

    cgroup: str
    name: str
    current: str
    wanted: str
    original: str


class Ledger:
    """While `acting` is false it writes nothing, and logs what it would write."""

    def __init__(self, cgroups: Cgroups, journal: Journal) -> None:
        self.acting = True
        self.refused: dict[tuple[str, str], str] = {}
        self._cgroups = cgroups
        self._journal = journal
        self._earlier: Collection[tuple[str, str]] = ()
        self._shown: set[tuple[str, str]] = set()

    def start_round(self, *, acting: bool) -> None:
        self._earlier = {*self.refused, *self._shown}
        self.acting, self.refused, self._shown = acting, {}, set()

    def entry(self, cgroup: str, name: str) -> FileChange | None:
        return self._journal.record.adjusted.get(cgroup, {}).get(name)

    def cgroups_with(self, name: str) -> list[str]:
        """The deepest come first."""
        with self._journal.view() as record:
            found = [cgroup for cgroup, changes in record.adjusted.items() if name in changes]
        return sorted(found, key=lambda cgroup: -cgroup.count("/"))

    def underlying(self, cgroup: str, name: str, current: str) -> str:
        return self._journal.record.underlying(cgroup, name, current)

    def note_drift(self, cgroup: str, name: str, current: str) -> None:
        entry = self.entry(cgroup, name)
        if entry and self.acting and current not in (entry.value, entry.previous):
            metrics.DRIFT.labels(name).inc()

    def apply(self, changes: Sequence[Change], write: Callable[[Change], object] | None = None) -> None:
        """Make the changes in their order. One that leads back to its original leaves the journal."""
        if not self.acting:
            for change in changes:
                if change.wanted != change.current:
                    self._show(change)
            return
        if not changes:
            return
        with self._journal.edit() as record:
            for cgroup, name, current, wanted, original in changes:
                previous = None if current == original else current
                record.adjusted.setdefault(cgroup, {})[name] = FileChange(original, wanted, previous)
        for change in changes:
            try:
                (write or self._write)(change)
            except OSError as error:
                self._refuse(change, error)
        self.forget([(c.cgroup, c.name) for c in changes if c.wanted == c.original])

    def undo(
        self, cgroups: Collection[str], name: str, write: Callable[[Change], object] | None = None
    ) -> None:
        """A value that is not ours was written since, by somebody who wants it there."""
        changes, lost = [], []
        for cgroup in cgroups:
            current = self._cgroups.read(cgroup, name)
            if current is not None and (original := self.underlying(cgroup, name, current)) != current:
                changes.append(Change(cgroup, name, current, original, original))
            else:
                lost.append((cgroup, name))
        self.apply(changes, write)
        self.forget(lost)

    def forget(self, keys: Collection[tuple[str, str]]) -> None:
        done = [key for key in keys if key not in self.refused and self.entry(*key)]
        if done and self.acting:
            with self._journal.edit() as record:
                for cgroup, name in done:
                    del record.adjusted[cgroup][name]
                    if not record.adjusted[cgroup]:
                        del record.adjusted[cgroup]

    def _write(self, change: Change) -> None:
        self._cgroups.write(change.cgroup, change.name, change.wanted)

    def _show(self, change: Change) -> None:
        self._shown.add((change.cgroup, change.name))
        if (change.cgroup, change.name) not in self._earlier:
            told = {
                "owner": change.cgroup,
                "file": change.name,
                "found": change.current,
                "wanted": change.wanted,
            }
            log.info("would change a value", extra=told)

    def _refuse(self, change: Change, error: OSError) -> None:
        key = change.cgroup, change.name
        self.refused[key] = error.strerror or str(error)
        metrics.WRITE_FAILURES.labels(change.name).inc()
        if key not in self._earlier:
            told = {"cgroup": change.cgroup, "file": change.name, "error": self.refused[key]}
            log.warning("the kernel refuses a value", extra=told)
