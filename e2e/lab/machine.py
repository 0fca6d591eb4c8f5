"""Builds the guest's kernel and root disk, from Debian's packages and conda-forge's kubelet and runc."""

import shutil
import sys
from pathlib import Path

from cotenant.sandbox.tools import KUBERNETES_VERSION, ensure_tools
from e2e.lab.host import GUEST_FILES, cached, install_packages, run, say

SUITE = "trixie"
# No Python: nothing that Cotenant puts on a node may need it.
# crun is Debian's, since conda-forge builds it without the systemd driver.
NODE_PACKAGES = (
    "containerd,runc,crun,containernetworking-plugins,iptables,"
    "systemd,systemd-sysv,dbus,openssh-server,iproute2,procps,mount"
)
NEWEST_SUITE = "forky"
NEWEST_RUNC = "runc==1.4.1"
NEWEST_ON_NODE = "/usr/local/lib/newest"
# Where each of the runtime's programs lies on a Debian node.
RUNTIME_PROGRAMS = {
    "containerd": "usr/bin",
    "containerd-shim-runc-v2": "usr/bin",
    "ctr": "usr/bin",
    "runc": "usr/sbin",
}


def kernel() -> Path:
    options = GUEST_FILES / "kernel.config"

    def build(folder: Path) -> None:
        install_packages("linux-source-6.12", "gcc", "make", "flex", "bison", "bc", "libelf-dev", "xz-utils")
        say("The kernel takes about 30 CPU-minutes, once")
        run("nice", GUEST_FILES / "build-kernel.sh", options, folder / "source", folder / "bzImage")
        shutil.rmtree(folder / "source")

    return cached("kernel", [options], build) / "bzImage"


def bootstrap(root: Path, *options: str, variant: str, packages: str, suite: str = SUITE) -> None:
    install_packages("mmdebstrap", "debian-archive-keyring")
    skipped = [f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "man", "locale")]
    run("mmdebstrap", f"--variant={variant}", f"--include={packages}", *skipped, *options, suite, root)


def newest_runtime() -> Path:
    """Return a folder with Debian testing's containerd and conda-forge's runc. Both run on Debian 13."""

    def build(folder: Path) -> None:
        debian, conda = folder / "unpacked/debian", folder / "unpacked/conda"
        debian.parent.mkdir()
        # Testing's index is valid for a week, and a mirror may be older. Its signature is still checked.
        dated = "--aptopt=Acquire::Check-Valid-Until false"
        bootstrap(debian, dated, variant="extract", packages="containerd", suite=NEWEST_SUITE)
        run(sys.executable, "-m", "cotenant.sandbox.conda", conda, NEWEST_RUNC)
        for name, place in RUNTIME_PROGRAMS.items():
            shutil.copy(conda / "bin/runc" if name == "runc" else debian / place / name, folder)
        shutil.rmtree(debian.parent)

    return cached("runtime", [NEWEST_SUITE, NEWEST_RUNC], build)


def ssh_key() -> Path:
    def build(folder: Path) -> None:
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", folder / "key")

    return cached("ssh", [], build) / "key"


def root_disk() -> Path:
    prepare, public_key = GUEST_FILES / "prepare-root.sh", ssh_key().with_suffix(".pub")
    newest = newest_runtime()

    def build(folder: Path) -> None:
        root = folder / "root"
        bootstrap(root, variant="essential", packages=NODE_PACKAGES)
        run(prepare, root, public_key)
        shutil.copy(ensure_tools() / "kubelet", root / "usr/local/bin")
        shutil.copytree(newest, root / NEWEST_ON_NODE.lstrip("/"))
        run("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk.raw", "16G")
        shutil.rmtree(root)

    inputs: list[str | Path] = [SUITE, NODE_PACKAGES, KUBERNETES_VERSION, newest.name, prepare, public_key]
    return cached("disk", inputs, build) / "disk.raw"


def overlay(disk: Path, path: Path) -> Path:
    """Make a disk that starts as a copy of `disk`, and leaves that one unchanged."""
    run("qemu-img", "create", "-q", "-f", "qcow2", "-b", disk, "-F", disk.suffix[1:], path)
    return path
