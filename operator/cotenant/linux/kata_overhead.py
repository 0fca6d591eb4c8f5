"""Where Kata keeps a VM outside its pod's cgroup, as it does with `sandbox_cgroup_only=false`."""

import re

from cotenant.linux.cgroups import Cgroups

# The second is that of runtime-rs under systemd.
_PARENTS = ("kata_overhead", "kata.slice/kata-overhead.slice")
_SANDBOX_ID = re.compile(r"[0-9a-f]{64}")


def overhead_cgroups(cgroups: Cgroups, pod: str) -> list[str]:
    """Kata names both that cgroup and the one in the pod after the sandbox."""
    inside = (each for name in ("cpu.stat", "memory.stat") for each in cgroups.children(pod, name))
    ids = {found for each in inside for found in _SANDBOX_ID.findall(each)}
    outside = (each for parent in _PARENTS for each in cgroups.children(parent, "memory.stat"))
    return [each for each in outside if not ids.isdisjoint(_SANDBOX_ID.findall(each))]
