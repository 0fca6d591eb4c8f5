"""Start processes that cannot be left behind by accident."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cotenant.sandbox.errors import SandboxError

LOOPBACK = "127.0.0.1"
START_TIMEOUT_SECONDS = 180

_handed_out: set[int] = set()


def free_port() -> int:
    """Return a free loopback port, and never the same one twice: its server may not have bound it yet."""
    while True:
        with socket.create_server((LOOPBACK, 0)) as probe, socket.create_connection(probe.getsockname()):
            port: int = probe.getsockname()[1]
            # This end closes first and lingers for a minute. The kernel then gives the port to no other
            # process that asks for any, and a server that asks for it by number can still bind it.
            probe.accept()[0].close()
        if port not in _handed_out:
            _handed_out.add(port)
            return port


@dataclass(frozen=True)
class Child:
    name: str
    process: subprocess.Popen[bytes]
    log_path: Path

    def wait_until(self, ready: Callable[[], bool], *, timeout: float = START_TIMEOUT_SECONDS) -> None:
        """Poll `ready`. If the process ends or time runs out, fail with the end of its log."""
        deadline = time.monotonic() + timeout
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {timeout:g} s")
            time.sleep(0.1)

    def check(self) -> None:
        """Fail with the end of the log if the process has ended."""
        if self.process.poll() is not None:
            raise self._failure(f"exited with code {self.process.returncode}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def log_tail(self) -> str:
        return "\n".join(self.log_path.read_text(errors="replace").splitlines()[-15:])

    def _failure(self, what: str) -> SandboxError:
        return SandboxError(f"{self.name} {what}; its log ends with:\n{self.log_tail()}")


class Children:
    """A process group that ends with the process that made it, unless that one calls `detach`.

    The group's leader is a shell that waits on a pipe. The pipe closes however its writer dies, even by
    SIGKILL, and the shell then kills the group.
    """

    def __init__(self) -> None:
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", "trap '' HUP; read -r _ || kill -s KILL 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self.started: list[Child] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(
        self,
        name: str,
        command: Sequence[str | Path],
        *,
        directory: Path,
        env: Mapping[str, str] | None = None,
    ) -> Child:
        """Run `command` in `directory`, and append what it prints to `name`.log there."""
        log_path = directory / f"{name}.log"
        with log_path.open("ab") as log:
            process = subprocess.Popen(
                command,
                cwd=directory,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=self._guard.pid,
            )
        self.started.append(Child(name, process, log_path))
        return self.started[-1]

    def detach(self) -> None:
        """Let the children outlive this process."""
        self._guard.communicate(b"\n")

    def close(self) -> None:
        if self._guard.returncode is not None:
            return
        # The guard has not been reaped, so the group's id cannot have been given to anybody else.
        os.killpg(self._guard.pid, signal.SIGKILL)
        self._guard.communicate()
        for child in self.started:
            child.process.wait()
