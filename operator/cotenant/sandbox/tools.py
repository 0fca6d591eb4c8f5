"""Install the Kubernetes programs that the sandbox runs into the user's cache."""

import fcntl
import hashlib
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from cotenant.sandbox.children import Children
from cotenant.sandbox.errors import SandboxError

KUBERNETES_VERSION = "1.34.3"
PACKAGES = (
    "etcd==3.4.16",
    f"kubernetes-server=={KUBERNETES_VERSION}",
    f"kubernetes-client=={KUBERNETES_VERSION}",
    "kubernetes-helm==4.2.0",
)
PROGRAMS = ("etcd", "kube-apiserver", "kubectl", "helm")


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "cotenant"


def ensure_tools() -> Path:
    """Return the folder with etcd, kube-apiserver, kubectl and helm, and install them on first use."""
    if sys.platform != "linux":
        raise SandboxError("the sandbox runs on Linux only; use a Linux machine, VM or container")
    prefix = cache_dir() / f"tools-{hashlib.sha256(' '.join(PACKAGES).encode()).hexdigest()[:12]}"
    if not _is_complete(prefix):
        try:
            prefix.parent.mkdir(parents=True, exist_ok=True)
            with (prefix.parent / "tools.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not _is_complete(prefix):
                    _install(prefix)
        except OSError as error:
            raise SandboxError(
                f"cannot install into {prefix}: {error.strerror}; "
                "set XDG_CACHE_HOME to a folder that you can write"
            ) from error
    return prefix / "bin"


def _is_complete(prefix: Path) -> bool:
    return (prefix / "complete").exists() and all((prefix / "bin" / name).exists() for name in PROGRAMS)


def _install(prefix: Path) -> None:
    if find_spec("rattler") is None:
        raise SandboxError("the extra `sandbox` is not installed; run: pip install py-rattler")
    print(f"Installing {', '.join(PROGRAMS)} into {prefix}, once", file=sys.stderr)
    # A process of its own gives back the solver's memory, and leaves no threads in the caller.
    command = [sys.executable, "-P", "-m", "cotenant.sandbox.conda", str(prefix), *PACKAGES]
    (prefix.parent / "install.log").unlink(missing_ok=True)
    with Children() as children:
        installer = children.start("install", command, directory=prefix.parent)
        if installer.process.wait() != 0:
            raise SandboxError(
                f"cannot install {', '.join(PACKAGES)} from conda-forge; check the network and try again. "
                f"The installer said:\n{installer.log_tail()}"
            )
    (prefix / "complete").touch()


def run_tool(name: str, *arguments: str | Path, stdin: str = "") -> str:
    """Run kubectl or helm, and return what it printed."""
    command = [str(ensure_tools() / name), *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SandboxError(f"{name} failed: {done.stderr.strip()}")
    return done.stdout
