"""Where the kubelet keeps its cgroups. Every path is relative to a hierarchy's mount."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from cotenant.api.node.cgroup_files import KUBEPODS, TIERS

MAX_ROOT_DEPTH = 4
CRUN_SUBGROUP = "container"  # systemd owns a scope's files, so crun runs the tasks one level down.

_ID = re.compile(r"[0-9A-Za-z][0-9A-Za-z-]{0,127}")
_NAME = re.compile(r"[0-9A-Za-z][0-9A-Za-z_.-]{0,254}")
_POD = re.compile(r"(.*-)?pod[0-9a-f_-]{32,36}(\.slice)?")
_SYSTEMD_PREFIX = {"containerd": "cri-containerd", "cri-o": "crio", "docker": "docker"}


class UnknownLayout(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Layout:
    """Paths are built from checked ids alone, so none can lead out of its pod."""

    version: int
    root: str

    @property
    def systemd(self) -> bool:
        return self.root.endswith(".slice")

    @property
    def ancestors(self) -> list[str]:
        """The cgroups above a nested root."""
        parts = self.root.split("/")
        return ["/".join(parts[:depth]) for depth in range(1, len(parts))]

    def tier(self, tier: str) -> str:
        return self.root if tier == KUBEPODS else self._child(self.root, tier)

    def pod(self, tier: str, uid: str) -> str | None:
        if not _ID.fullmatch(uid):
            return None
        return self._child(self.tier(tier), f"pod{uid.replace('-', '_') if self.systemd else uid}")

    def tier_of(self, uid: str, cgroup_parent: str) -> str | None:
        """Return the tier of a sandbox, or None if this kubelet did not start it."""
        above = self.root.rpartition("/")[0]
        for tier in TIERS:
            if pod := self.pod(tier, uid):
                ending = pod.rpartition("/")[2] if self.systemd else pod.removeprefix(above).lstrip("/")
                if f"/{cgroup_parent}".endswith(f"/{ending}"):
                    return tier
        return None

    def container_from_runtime(self, pod: str, cgroups_path: str) -> str | None:
        """Follow NRI's `cgroups_path`, which is a path, or `slice:prefix:id` for systemd."""
        if cgroups_path.count(":") == 2:
            _, prefix, container_id = cgroups_path.split(":")
            name = f"{prefix}-{container_id}.scope"
        else:
            name = cgroups_path.rpartition("/")[2]
        return f"{pod}/{name}" if _NAME.fullmatch(name) else None

    def container_from_status(self, pod: str, runtime: str, container_id: str) -> str | None:
        """Work the cgroup out from the two halves of a pod status's `containerID`."""
        if runtime not in _SYSTEMD_PREFIX or not _ID.fullmatch(container_id):
            return None
        if self.systemd:
            return f"{pod}/{_SYSTEMD_PREFIX[runtime]}-{container_id}.scope"
        return f"{pod}/crio-{container_id}" if runtime == "cri-o" else f"{pod}/{container_id}"

    def _child(self, parent: str, name: str) -> str:
        if self.systemd:
            return f"{parent}/{parent.rpartition('/')[2].removesuffix('.slice')}-{name}.slice"
        return f"{parent}/{name}"


def find_layout(mount: Path) -> Layout:
    """Find the kubelet's root: the shallowest that has pods, and of those the one with the most."""
    if (mount / "cgroup.controllers").exists():
        version, top = 2, mount
    elif (mount / "cpu").is_dir() and (mount / "memory").is_dir():
        version, top = 1, mount / "cpu"
    else:
        raise UnknownLayout(
            f"{mount} holds neither cgroup v2 nor the cpu and memory hierarchies of v1; "
            "mount the node's /sys/fs/cgroup there"
        )
    empty: list[Layout] = []
    level = [""]
    for _ in range(MAX_ROOT_DEPTH):
        paths = [os.path.join(parent, name) for parent in level for name in _folders(top / parent)]
        roots = [Layout(version, path) for path in paths if _is_root(path)]
        pods = {layout: _count_pods(top, layout) for layout in roots}
        if any(pods.values()):
            return max(roots, key=pods.__getitem__)
        empty += roots
        # A scope is another container, which may run a kubelet of its own.
        level = [path for path in paths if not _is_root(path) and not path.endswith(".scope")]
    if len(empty) == 1:
        return empty[0]
    found = f"several and none has a pod ({', '.join(layout.root for layout in empty)})" if empty else "none"
    raise UnknownLayout(
        f"looked for the kubelet's cgroup, kubepods or kubepods.slice, {MAX_ROOT_DEPTH} levels deep under {top} "
        f"and found {found}; the kubelet must run with cgroupsPerQOS"
    )


def outer_cgroup(cgroup: str) -> str:
    """Return the cgroup that the runtime names for a container, given either of its levels."""
    return cgroup.removesuffix(f"/{CRUN_SUBGROUP}")


def _is_root(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name in (KUBEPODS, f"{KUBEPODS}.slice") or name.endswith(f"-{KUBEPODS}.slice")


def _count_pods(top: Path, layout: Layout) -> int:
    return sum(1 for tier in TIERS for name in _folders(top / layout.tier(tier)) if _POD.fullmatch(name))


def _folders(path: Path) -> list[str]:
    try:
        with os.scandir(path) as entries:
            return sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
    except OSError:
        return []
