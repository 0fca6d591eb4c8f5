"""The journal on disk. A change is saved before it is made, so `kill -9` never loses an original."""

import contextlib
import fcntl
import logging
import os
import threading
from collections.abc import Iterator
from pathlib import Path

import msgspec

from cotenant.api.node.journal import VERSION, VERSION_WITH_BACKENDS, ContainerChanges, Handover, Record

log = logging.getLogger(__name__)

MAX_JOURNAL_BYTES = 64 << 20

_NAME = "journal.json"
_SECTIONS = {each.encode_name: each.name for each in msgspec.structs.fields(Record)}


class UnreadableJournal(Exception):
    pass


class Busy(Exception):
    """Another agent holds the journal."""


class _Header(msgspec.Struct, rename="camel"):
    version: int
    boot_id: str


class Journal:
    """Read `record` freely, and change it only inside `edit`.

    There is no fsync: the page cache outlives the process, and what outlives the page cache is void.
    """

    def __init__(self, folder: Path, boot_id: str) -> None:
        """Take the folder for this process, or raise Busy."""
        self.save_error: str | None = None
        self._path = folder / _NAME
        self._damaged_path = folder / f"{_NAME}.damaged"
        self._mutex = threading.Lock()
        self._unknown: dict[str, object] = {}
        folder.mkdir(mode=0o700, exist_ok=True)
        self._folder = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_CLOEXEC)
        try:
            fcntl.flock(self._folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.record = self._load(boot_id) or Record(version=VERSION, boot_id=boot_id)
        except BaseException as error:
            self.close()
            if isinstance(error, BlockingIOError):
                raise Busy(f"another agent on this node holds {folder}") from None
            raise
        self._saved = self._encode()

    @contextlib.contextmanager
    def edit(self) -> Iterator[Record]:
        """Save at the end. If that fails, limits still matter more than their undoing: see `save_error`."""
        with self._mutex:
            try:
                yield self.record
            finally:
                self._save()

    def add(self, handover: Handover) -> None:
        """Save one line instead of the whole record, since the runtime is waiting."""
        with self._mutex:
            _take_in(self.record, handover)
            self._saved = b""
            line = b"\n" + msgspec.json.encode(handover)
            with contextlib.suppress(OSError):
                descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CLOEXEC)
                try:
                    if self.save_error is None and os.write(descriptor, line) == len(line):
                        return
                finally:
                    os.close(descriptor)
            self._save()

    @contextlib.contextmanager
    def view(self) -> Iterator[Record]:
        """Keep other threads' edits out, as iterating needs."""
        with self._mutex:
            yield self.record

    @property
    def damaged(self) -> bool:
        """Whether an earlier journal had to be set aside, with what it knew."""
        return self._damaged_path.exists()

    @property
    def unknown_sections(self) -> list[str]:
        """Those of a later release that hold something. They are saved again as they were."""
        return [name for name, content in self._unknown.items() if content]

    def delete(self) -> None:
        for suffix in ("", ".new"):
            self._path.with_name(_NAME + suffix).unlink(missing_ok=True)

    def close(self) -> None:
        os.close(self._folder)

    def _encode(self) -> bytes:
        record = self.record
        record.version = VERSION_WITH_BACKENDS if record.backends or self.unknown_sections else VERSION
        sections = {key: getattr(record, name) for key, name in _SECTIONS.items()}
        if not record.backends:
            del sections["backends"]
        return msgspec.json.encode(sections | self._unknown)

    def _save(self) -> None:
        content = self._encode()
        if content == self._saved:
            self.save_error = None
            return
        staged = self._path.with_name(f"{_NAME}.new")
        try:
            staged.write_bytes(content)
            staged.replace(self._path)
        except OSError as error:
            if self.save_error is None:
                log.error("cannot save the journal", extra={"error": str(error)})
            self.save_error = f"cannot save {self._path}: {error.strerror}; make room there"
        else:
            self._saved, self.save_error = content, None

    def _load(self, boot_id: str) -> Record | None:
        try:
            with self._path.open("rb") as file:
                content, *handovers = file.read(MAX_JOURNAL_BYTES).split(b"\n")
            header = msgspec.json.decode(content, type=_Header)
            if header.boot_id != boot_id:
                self._path.unlink()
                return None
            if header.version not in (VERSION, VERSION_WITH_BACKENDS):
                raise UnreadableJournal(
                    f"{self._path} has version {header.version}, and this agent reads {VERSION} "
                    f"and {VERSION_WITH_BACKENDS}; "
                    "run `cotenant cleanup` with the release that wrote it, or reboot the node"
                )
            record = msgspec.json.decode(content, type=Record)
            sections = msgspec.json.decode(content, type=dict[str, msgspec.Raw])
            self._unknown = {
                key: msgspec.json.decode(raw) for key, raw in sections.items() if key not in _SECTIONS
            }
            for line in handovers:
                # One that was cut short was never handed over.
                with contextlib.suppress(msgspec.DecodeError):
                    _take_in(record, msgspec.json.decode(line, type=Handover))
            return record
        except FileNotFoundError:
            return None
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            self._path.replace(self._damaged_path)
            log.error(
                "the journal is damaged, so earlier changes cannot be undone", extra={"error": str(error)}
            )
            return None


def _take_in(record: Record, handover: Handover) -> None:
    if handover.files:
        record.files.setdefault(handover.cgroup, {}).update(handover.files)
    told = record.runtime.setdefault(handover.container_id, ContainerChanges(handover.cgroup))
    told.files.update(handover.runtime)
