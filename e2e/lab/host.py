"""What the lab needs of the machine that it runs on: packages, commands and a cache."""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from cotenant.sandbox.errors import SandboxError
from cotenant.sandbox.tools import cache_dir

CHECKOUT = Path(__file__).resolve().parents[2]
GUEST_FILES = CHECKOUT / "e2e" / "guest"
CACHE = cache_dir() / "lab"


def say(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)


def run(*command: str | Path, stdin: bytes = b"", timeout: float | None = None) -> str:
    """Return what the command prints, or fail with the end of it."""
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=timeout, check=False)
    if done.returncode != 0:
        said = (done.stdout[-1500:] + done.stderr[-3000:]).decode(errors="replace").strip()
        raise SandboxError(
            f"{' '.join(map(str, command))[-400:]} exited with code {done.returncode}:\n{said}"
        )
    return done.stdout.decode(errors="replace")


def prepare_host() -> None:
    if platform.machine() != "x86_64" or not shutil.which("apt-get"):
        raise SandboxError("the lab needs Debian 12 or 13 on x86-64; elsewhere use `make e2e-kind`")
    if os.geteuid() != 0:
        raise SandboxError("the lab makes a network namespace and a root file system; run it as root")
    install_packages("qemu-system-x86", "qemu-utils", "e2fsprogs", "iproute2", "openssh-client")
    install_packages("gcc", "libc6-dev")


def install_packages(*names: str) -> None:
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *names]
    known = subprocess.run(query, capture_output=True, text=True, check=False).stdout.splitlines()
    if missing := [name for name in names if f"{name} installed" not in known]:
        say(f"Installing {' '.join(missing)}")
        apt = ("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300")
        run(*apt, "update")
        run(*apt, "install", "--no-install-recommends", *missing)


def cached(name: str, inputs: list[str | Path], build: Callable[[Path], object]) -> Path:
    """Return a folder that `build` has filled, once for each set of inputs. A file counts by its content."""
    parts = [part.read_bytes() if isinstance(part, Path) else part.encode() for part in inputs]
    key = hashlib.sha256(b"\0".join(parts)).hexdigest()[:12]
    folder, unfinished = CACHE / f"{name}-{key}", CACHE / f"{name}.unfinished"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            say(f"Building {folder}")
            if unfinished.exists():
                # A build that was killed may have left /dev or /proc mounted in there.
                run("rm", "-rf", "--one-file-system", unfinished)
            unfinished.mkdir()
            build(unfinished)
            unfinished.rename(folder)
    return folder


def compile_static(source: Path, output: Path) -> Path:
    output.parent.mkdir(parents=True, exist_ok=True)
    run("cc", "-static", "-Os", "-s", "-o", output, source)
    return output
