"""A sandbox's folder: which files in it are ours, and which processes belong to it.

The folder may hold the user's own files, so only what the record names is ever replaced or removed.
"""

import contextlib
import fcntl
import os
import shutil
import signal
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from cotenant.sandbox.errors import SandboxError

MAX_MEMBERS = 32
STOP_TIMEOUT_SECONDS = 60
_MAX_RECORD_BYTES = 1 << 20


class Started(msgspec.Struct, frozen=True):
    pid: Annotated[int, msgspec.Meta(gt=1)]
    birth: str

    def is_running(self) -> bool:
        return _birth(self.pid) == self.birth


class Record(msgspec.Struct, frozen=True):
    version: Literal[1]
    members: Annotated[int, msgspec.Meta(ge=0, le=MAX_MEMBERS)]
    processes: list[Started] = []


def member_names(count: int) -> list[str]:
    return [f"member-{number}" for number in range(1, count + 1)]


def _birth(pid: int) -> str | None:
    """Return what tells a live process from a later one with the same id, also after a reboot."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    # A dead main thread shows as a zombie while the other threads still hold the ports.
    if state == "Z" and fields[16] == "1":
        return None
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}/{fields[18]}"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.state = self.path / "sandbox-state"
        self._record_path = self.state / "record.json"

    def kubeconfig(self, member: str | None = None) -> Path:
        return self.path / (f"{member}.kubeconfig" if member else "kubeconfig")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SandboxError(
                    f"another sandbox command is at work in {self.path}; wait for it"
                ) from None
            yield
        finally:
            os.close(descriptor)

    def claim(self, members: int) -> None:
        """Make room for a new sandbox, in place of one that has died."""
        if record := self._read():
            if any(process.is_running() for process in record.processes):
                raise SandboxError(
                    f"a sandbox is running in {self.path}; take it down, or choose another --dir"
                )
            self._remove(record)
        for path in (self.state, *self._kubeconfigs(members)):
            if os.path.lexists(path):
                raise SandboxError(f"{path} exists and is not a sandbox's; move it, or choose another --dir")
        self.state.mkdir(mode=0o700)
        self.record(members, ())

    def record(self, members: int, pids: Iterable[int]) -> None:
        processes = [Started(pid, birth) for pid in pids if (birth := _birth(pid))]
        draft = self._record_path.with_suffix(".new")
        draft.write_bytes(msgspec.json.encode(Record(version=1, members=members, processes=processes)))
        draft.replace(self._record_path)

    def release(self) -> bool:
        """End the sandbox's processes and remove its files. Return whether there was one."""
        record = self._read()
        if record is None:
            return False
        # Their data is about to go, so a graceful stop would only be slower.
        for process in reversed(record.processes):
            if process.is_running():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)
        deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
        while left := [process.pid for process in record.processes if process.is_running()]:
            if time.monotonic() > deadline:
                raise SandboxError(f"processes {left} have not ended after SIGKILL; try again later")
            time.sleep(0.05)
        self._remove(record)
        return True

    def _kubeconfigs(self, members: int) -> list[Path]:
        return [self.kubeconfig(), *map(self.kubeconfig, member_names(members))]

    def _read(self) -> Record | None:
        try:
            with self._record_path.open("rb") as file:
                return msgspec.json.decode(file.read(_MAX_RECORD_BYTES), type=Record)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except msgspec.DecodeError as error:
            raise SandboxError(
                f"{self._record_path} is damaged or from another version ({error}); "
                "stop its processes and remove its folder by hand"
            ) from None

    def _remove(self, record: Record) -> None:
        for path in self._kubeconfigs(record.members):
            path.unlink(missing_ok=True)
        # The record goes last, so that an interrupted removal can be repeated.
        for path in self.state.iterdir():
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
        shutil.rmtree(self.state)
