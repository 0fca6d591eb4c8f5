"""The programs that the fleet benchmark needs beside the sandbox's: etcd 3.5 and the Go peer.

A streaming list fails on the sandbox's etcd 3.4, which would flatter us. Debian 13 has 3.5, and client-go.
Its packages are only unpacked into the user's cache: nothing is installed, and no root is needed.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from bench.report import progress
from cotenant.sandbox.tools import cache_dir
from tests.support.debian import can_unpack, private_apt

CACHE = cache_dir() / "bench"
PEER_SOURCE = Path(__file__).with_name("peer")


def cached(name: str, build: Callable[[Path], object]) -> Path:
    """Return the folder `name`, and have `build` fill it first unless an earlier call has finished that."""
    folder = CACHE / name
    if not (folder / "complete").exists():
        progress(f"Preparing {folder}")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700, parents=True)
        build(folder)
        (folder / "complete").touch()
    return folder


def etcd() -> Path:
    return _debian() / "usr/bin/etcd"


def peer() -> Path:
    source = (PEER_SOURCE / "main.go").read_bytes()
    return cached(f"peer-{hashlib.sha256(source).hexdigest()[:12]}", _build_peer) / "peer"


def versions() -> str:
    go = (_go() / "go" / "VERSION").read_text().split()[0]
    return ", ".join([go, *(_debian() / "versions").read_text().splitlines()])


def _build_peer(folder: Path) -> None:
    environment = os.environ | {
        "GO111MODULE": "off",  # Debian ships libraries as a GOPATH tree.
        "GOPATH": str(_debian() / "usr/share/gocode"),
        "GOCACHE": str(CACHE / "go-build"),
        "CGO_ENABLED": "0",
    }
    command = [_go() / "bin" / "go", "build", "-o", folder / "peer", "main.go"]
    subprocess.run(command, cwd=PEER_SOURCE, env=environment, check=True)


def _go() -> Path:
    def install(folder: Path) -> None:
        subprocess.run([sys.executable, "-m", "cotenant.sandbox.conda", folder, "go-nocgo"], check=True)

    return cached("go", install)


def _debian() -> Path:
    return cached("debian-13", _unpack_debian)


def _unpack_debian(root: Path) -> None:
    if not can_unpack():
        raise SystemExit("The benchmark unpacks Debian's packages: it needs apt and debian-archive-keyring.")
    state = root / "apt"
    apt = private_apt(state)
    archives = state / "archives"
    subprocess.run([*apt, "install", "--download-only", "golang-k8s-client-go-dev"], check=True)
    subprocess.run([*apt, "download", "etcd-server"], cwd=archives, check=True)
    for package in [*archives.glob("golang-*.deb"), *archives.glob("etcd-server_*.deb")]:
        subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    named = [*archives.glob("golang-k8s-client-go-dev_*"), *archives.glob("etcd-server_*")]
    (root / "versions").write_text("\n".join(" ".join(each.name.split("_")[:2]) for each in named))
    shutil.rmtree(state)
