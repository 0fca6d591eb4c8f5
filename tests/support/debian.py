"""Programs that conda-forge lacks, from Debian 13. They are only unpacked into the user's cache: no root is needed."""

import fcntl
import getpass
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from cotenant.sandbox.tools import cache_dir

KEYS = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def can_unpack():
    return bool(shutil.which("apt-get") and shutil.which("dpkg-deb") and KEYS.exists() and _mirror())


def _mirror():
    """Return the Debian mirror that this machine's apt uses, or None."""
    listed = subprocess.run(["apt-get", "--print-uris", "update"], capture_output=True, text=True).stdout
    found = re.search(r"^'(\S+)/dists/(bookworm|trixie|forky|stable)/InRelease'", listed, re.MULTILINE)
    return found and found[1]


def private_apt(state):
    """Return an apt-get command that keeps its lists and archives in `state`, and sees nothing as installed."""
    for folder in ("lists/partial", "archives/partial", "empty"):
        (state / folder).mkdir(parents=True)
    (state / "sources.list").write_text(f"deb [signed-by={KEYS}] {_mirror()} trixie main\n")
    (state / "status").touch()
    settings = {
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": state / "empty",
        "Dir::Etc::PreferencesParts": state / "empty",
        "APT::Sandbox::User": getpass.getuser(),  # apt's own user cannot write to our cache.
        "Acquire::Languages": "none",
        "APT::Install-Recommends": "false",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    subprocess.run([*apt, "update"], check=True)
    return apt


def unpacked(*packages):
    """Return the root of the packages' files. What they depend on is left out."""
    root = cache_dir() / f"debian-13-{'-'.join(packages)}"
    root.parent.mkdir(parents=True, exist_ok=True)
    with (root.parent / "debian.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Two test workers may want the same packages at once.
        if root.exists():
            return root
        with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            work = Path(scratch)
            subprocess.run([*private_apt(work / "apt"), "download", *packages], cwd=work, check=True)
            for package in work.glob("*.deb"):
                subprocess.run(["dpkg-deb", "--extract", package, work / "root"], check=True)
            (work / "root").rename(root)
    return root
