"""Puts the runc wrapper on a node, and takes it off again.

containerd looks `runc` up in its PATH at every call, and puts its own `/opt/containerd/bin` first. So the
wrapper is in effect while a file of that name exists, and without it containerd finds the real runc as
before. No configuration names the wrapper, which is why its removal cannot break a node.
"""

import os
import subprocess
from pathlib import Path

ANNOTATION = "cotenant.dev/memory-policy"
IMAGE_BINARY = Path("/usr/local/libexec/cotenant/runc-wrapper")

_IDENTITY = b"cotenant-runc-wrapper"
_NAME = "runc"
_STAGED_NAME = ".cotenant-runc"
_MAX_BYTES = 4 << 20  # The wrapper has under 1 MiB, and a real runc about 10.


class WrapperError(Exception):
    """The wrapper could not be installed. The node starts containers as it did before."""


def annotation_value(kernel_mode: int, nodes: str) -> str:
    """Encode set_mempolicy's mode, with its flag bits, and a node list such as `0,2-3` or ``."""
    return f"{kernel_mode}:{''.join(nodes.split())}"


def is_installed(bin_dir: Path) -> bool:
    return _IDENTITY in _content(bin_dir / _NAME)


def install(bin_dir: Path, binary: Path = IMAGE_BINARY) -> None:
    """Make `bin_dir/runc` a copy of `binary`, in one step and only after the copy has run there."""
    target, staged = bin_dir / _NAME, bin_dir / _STAGED_NAME
    try:
        wanted = binary.read_bytes()
        if _content(target) == wanted:
            return
        if os.path.lexists(target) and not is_installed(bin_dir):
            raise WrapperError(
                f"{target} exists and is not Cotenant's; move it to a later folder of containerd's PATH"
            )
        try:
            _write_durably(staged, wanted)
            _check_that_it_runs(staged)
            staged.replace(target)
        finally:
            staged.unlink(missing_ok=True)
    except (OSError, subprocess.SubprocessError) as error:
        raise WrapperError(
            f"cannot install the runc wrapper in {bin_dir}: {error}; "
            "the folder must be writable and allow programs to run"
        ) from error


def remove(bin_dir: Path) -> None:
    """Delete the wrapper if it is there. Any other runc stays."""
    if os.path.lexists(bin_dir / _STAGED_NAME):
        (bin_dir / _STAGED_NAME).unlink()
    if is_installed(bin_dir):
        (bin_dir / _NAME).unlink(missing_ok=True)


def _content(path: Path) -> bytes:
    if path.is_symlink() or not path.is_file() or path.stat().st_size > _MAX_BYTES:
        return b""
    return path.read_bytes()


def _write_durably(path: Path, content: bytes) -> None:
    path.unlink(missing_ok=True)
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fchmod(file.fileno(), 0o755)
        # After a power cut an empty "runc" would stop every container, the agent's included.
        os.fsync(file.fileno())


def _check_that_it_runs(path: Path) -> None:
    answer = subprocess.run([path, b"--" + _IDENTITY], capture_output=True, timeout=60, check=True)
    if answer.stdout.strip() != _IDENTITY:
        raise WrapperError(f"{path} is not the runc wrapper; build the image from the project's Dockerfile")
