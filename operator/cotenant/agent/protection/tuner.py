"""Keeps node-wide kernel settings at their planned values, and puts back those that are planned no more."""

import errno
import logging
from collections.abc import Mapping

from cotenant.agent import metrics
from cotenant.api.journal import FileChange
from cotenant.api.nodeslo_status import Verdict
from cotenant.linux.journal import Journal
from cotenant.linux.kernel_settings import KernelSettings
from cotenant.policy.protection import status

log = logging.getLogger(__name__)


class Tuner:
    def __init__(self, settings: KernelSettings, journal: Journal) -> None:
        self.troubles: dict[str, Verdict] = {}
        """By setting."""
        self._settings, self._journal = settings, journal
        self._shown: dict[str, str] = {}

    def run(self, values: Mapping[str, str]) -> None:
        earlier, self.troubles = self.troubles, {}
        for setting in sorted({*values, *self._journal.record.system}):
            current = self._settings.read(setting)
            try:
                if current is None:
                    self.troubles[setting] = status.no_such_setting(setting)
                elif setting in values:
                    self._set(setting, current, values[setting])
                else:
                    self._undo(setting, current)
            except OSError as error:
                metrics.WRITE_FAILURES.labels(setting).inc()
                cause = error.strerror or str(error)
                read_only = error.errno == errno.EROFS
                self.troubles[setting] = (
                    status.not_mounted(setting) if read_only else status.refused(setting, cause)
                )
                if setting not in earlier:
                    log.warning("the kernel refuses a value", extra={"file": setting, "error": cause})

    def observe(self, values: Mapping[str, str]) -> None:
        for setting, wanted in values.items():
            current = self._settings.read(setting)
            if current not in (None, wanted) and self._shown.get(setting) != wanted:
                told = {"owner": "node", "file": setting, "found": current, "wanted": wanted}
                log.info("would change a value", extra=told)
        self._shown = dict(values)

    def _set(self, setting: str, current: str, wanted: str) -> None:
        if current == wanted:
            return
        entry = self._journal.record.system.get(setting)
        ours = entry is not None and current in (entry.value, entry.previous)
        if entry and not ours:
            metrics.DRIFT.labels(setting).inc()
        # What somebody else has written over our value is what they want once we leave.
        self._note(
            setting,
            FileChange(entry.original, wanted, current) if entry and ours else FileChange(current, wanted),
        )
        try:
            self._settings.write(setting, wanted)
        except OSError:
            self._note(setting, entry)
            raise

    def _undo(self, setting: str, current: str) -> None:
        entry = self._journal.record.system[setting]
        if current != entry.original and current in (entry.value, entry.previous):
            self._settings.write(setting, entry.original)
        self._note(setting, None)

    def _note(self, setting: str, entry: FileChange | None) -> None:
        with self._journal.edit() as record:
            if entry:
                record.system[setting] = entry
            else:
                record.system.pop(setting, None)
