"""Boots the guest, and sets its container runtime up."""

import io
import os
import subprocess
import tarfile
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from cotenant.sandbox.children import Child, Children
from cotenant.sandbox.errors import SandboxError
from e2e.lab.host import CACHE, GUEST_FILES, run, say
from e2e.lab.machine import kernel, ssh_key
from e2e.lab.network import GUEST_ADDRESS, TAP

NUMA_NODES = 4
NODE_MEMORY_MIB = 1024
BOOT_TIMEOUT_SECONDS = 600
KVM_TIMEOUT_SECONDS = 45
NO_KVM = CACHE / "no-kvm"


class Cgroups(StrEnum):
    V2 = "v2"  # With the systemd driver.
    V1 = "v1"  # With the cgroupfs driver.


def ssh_command(directory: Path) -> list[str]:
    """Append a script to run it in the guest."""
    options = {
        "ControlPath": directory / "ssh.sock",
        "IdentityFile": ssh_key(),
        "IdentitiesOnly": "yes",
        "BatchMode": "yes",
        "ConnectTimeout": 20,
        "LogLevel": "ERROR",
        # The network is the lab's own, and the guest is the only other machine in it.
        "StrictHostKeyChecking": "no",
        "UserKnownHostsFile": "/dev/null",
    }
    flags = [f"-o{name}={value}" for name, value in options.items()]
    return ["ssh", "-F", "/dev/null", *flags, f"root@{GUEST_ADDRESS}"]


@dataclass(frozen=True)
class Guest:
    directory: Path
    cgroups: Cgroups
    qemu: Child

    def run(self, script: str, *, stdin: bytes = b"") -> str:
        return run(*ssh_command(self.directory), f"set -e; {script}", stdin=stdin, timeout=1800)

    def put(self, files: Iterable[tuple[str, bytes]]) -> None:
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for name, content in files:
                entry = tarfile.TarInfo(name)
                entry.size, entry.mode = len(content), 0o755 if "bin/" in name else 0o600
                tar.addfile(entry, io.BytesIO(content))
        self.run("tar -xm -C /", stdin=archive.getvalue())

    def start_containerd(self) -> None:
        systemd = self.cgroups is Cgroups.V2
        root = GUEST_FILES / "root"
        self.put(
            (
                str(path.relative_to(root)),
                path.read_bytes()
                .replace(b"@SYSTEMD_CGROUP@", b"true" if systemd else b"false")
                .replace(b"@CGROUP_DRIVER@", b"systemd" if systemd else b"cgroupfs"),
            )
            for path in root.rglob("*")
            if path.is_file()
        )
        self.run("systemctl start containerd")

    def replace_runtime(self, folder: Path) -> None:
        """Put other builds of containerd, its shim, ctr or runc in the place of Debian's."""
        places = {"containerd": "bin", "containerd-shim-runc-v2": "bin", "ctr": "bin", "runc": "sbin"}
        found = [name for name in places if (folder / name).is_file()]
        if not found:
            raise SandboxError(f"E2E_RUNTIME_DIR: {folder} holds none of {', '.join(places)}")
        self.put((f"usr/{places[name]}/{name}", (folder / name).read_bytes()) for name in found)


def boot(directory: Path, children: Children, disk: Path, cgroups: Cgroups) -> Guest:
    if os.access("/dev/kvm", os.R_OK | os.W_OK) and not NO_KVM.exists():
        try:
            return _boot(directory, children, disk, cgroups, kvm=True)
        except SandboxError:
            # Inside some virtual machines KVM opens, and then never runs the guest.
            say(f"KVM does not work here, so the guest is emulated until you delete {NO_KVM}")
            NO_KVM.touch()
    return _boot(directory, children, disk, cgroups, kvm=False)


def _boot(directory: Path, children: Children, disk: Path, cgroups: Cgroups, *, kvm: bool) -> Guest:
    qemu = children.start("console", _qemu_command(disk, cgroups, kvm=kvm), directory=directory)
    ssh = ssh_command(directory)

    def answers() -> bool:
        return subprocess.run([*ssh, "true"], stdin=subprocess.DEVNULL, capture_output=True).returncode == 0

    try:
        qemu.wait_until(answers, timeout=KVM_TIMEOUT_SECONDS if kvm else BOOT_TIMEOUT_SECONDS)
    except SandboxError:
        qemu.kill()
        raise
    # Later commands share this connection, and so save a key exchange on the emulated CPU.
    children.start("ssh", [ssh[0], "-MN", *ssh[1:]], directory=directory)
    return Guest(directory, cgroups, qemu)


def _qemu_command(disk: Path, cgroups: Cgroups, *, kvm: bool) -> list[str]:
    boot_line = "console=ttyS0 root=/dev/vda rw net.ifnames=0 mitigations=off tsc=reliable no_timer_check"
    if cgroups is Cgroups.V1:
        boot_line += " systemd.unified_cgroup_hierarchy=0 SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1"
    options = [
        ("accel", "kvm" if kvm else "tcg,thread=multi"),
        ("cpu", "host,topoext=on" if kvm else "Nehalem"),
        ("machine", "q35"),
        ("smp", "4,sockets=2,cores=1,threads=2"),
        ("m", f"{NUMA_NODES * NODE_MEMORY_MIB}M"),
        ("kernel", str(kernel())),
        ("append", boot_line),
        ("drive", f"file={disk},if=virtio,cache=unsafe"),
        ("netdev", f"tap,id=net,ifname={TAP},script=no,downscript=no"),
        ("device", "virtio-net-pci,netdev=net,romfile="),
        ("device", "virtio-rng-pci"),
        ("serial", "stdio"),
        ("display", "none"),
    ]
    for node in range(NUMA_NODES):
        # Nodes 2 and 3 have memory only: more emulated CPUs would only slow each other down.
        cpus = f",cpus={2 * node}-{2 * node + 1}" if node < 2 else ""
        options.append(("object", f"memory-backend-ram,id=memory{node},size={NODE_MEMORY_MIB}M"))
        options.append(("numa", f"node,nodeid={node},memdev=memory{node}{cpus}"))
    return [
        "qemu-system-x86_64",
        "-nodefaults",
        *(word for name, value in options for word in (f"-{name}", value)),
    ]
