"""Builds the guest's kernel and root disk, from Debian's packages and conda-forge's kubelet."""

import shutil
from pathlib import Path

from cotenant.sandbox.tools import KUBERNETES_VERSION, ensure_tools
from e2e.lab.host import GUEST_FILES, cached, install_packages, run, say

SUITE = "trixie"
# No Python: nothing that Cotenant puts on a node may need it.
NODE_PACKAGES = (
    "containerd,runc,containernetworking-plugins,iptables,"
    "systemd,systemd-sysv,dbus,openssh-server,iproute2,procps,mount"
)


def kernel() -> Path:
    options = GUEST_FILES / "kernel.config"

    def build(folder: Path) -> None:
        install_packages("linux-source-6.12", "gcc", "make", "flex", "bison", "bc", "libelf-dev", "xz-utils")
        say("The kernel takes about 30 CPU-minutes, once")
        run("nice", GUEST_FILES / "build-kernel.sh", options, folder / "source", folder / "bzImage")
        shutil.rmtree(folder / "source")

    return cached("kernel", [options], build) / "bzImage"


def bootstrap(root: Path, *, variant: str, packages: str) -> None:
    install_packages("mmdebstrap", "debian-archive-keyring")
    skipped = [f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "man", "locale")]
    run("mmdebstrap", f"--variant={variant}", f"--include={packages}", *skipped, SUITE, root)


def ssh_key() -> Path:
    def build(folder: Path) -> None:
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", folder / "key")

    return cached("ssh", [], build) / "key"


def root_disk() -> Path:
    prepare, public_key = GUEST_FILES / "prepare-root.sh", ssh_key().with_suffix(".pub")

    def build(folder: Path) -> None:
        root = folder / "root"
        bootstrap(root, variant="essential", packages=NODE_PACKAGES)
        run(prepare, root, public_key)
        shutil.copy(ensure_tools() / "kubelet", root / "usr/local/bin")
        run("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk.raw", "16G")
        shutil.rmtree(root)

    inputs: list[str | Path] = [SUITE, NODE_PACKAGES, KUBERNETES_VERSION, prepare, public_key]
    return cached("disk", inputs, build) / "disk.raw"


def overlay(disk: Path, path: Path) -> Path:
    """Make a disk that starts as a copy of `disk`, and leaves that one unchanged."""
    run("qemu-img", "create", "-q", "-f", "qcow2", "-b", disk, "-F", disk.suffix[1:], path)
    return path
