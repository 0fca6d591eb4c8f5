"""The node as its root user sees it. Nothing here goes through Cotenant or the API server."""

import os
import re
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from e2e import kind
from e2e.lab.cluster import KILL_API_SERVER, START_API_SERVER, running_pid
from e2e.lab.guest import ssh_command
from e2e.lab.host import run
from e2e.lab.variants import Setup, Variant
from e2e.support.cluster import kubectl, settles

TIERS = ("kubepods", "burstable", "besteffort")

# Files that can be written but hold no setting: members, counters and triggers.
_NOT_SETTINGS = ("cgroup.procs", "*.pressure", "*.peak", "*failcnt", "*max_usage_in_bytes", "cpuacct.*")
# One script reads everything, since each process costs the emulated node a tenth of a second.
_READ_SCRIPT = f"""
    echo /var/log/pods/*; echo /var/log/containers/*
    files=$(find $(find /sys/fs/cgroup -maxdepth 2 -name '*kubepods*' -prune) -type f -perm -u=rw \
        {" ".join(f"! -name '{name}'" for name in _NOT_SETTINGS)} 2>/dev/null | xargs grep -sH '' || true)
    echo "$files"; echo COOKIES
    probe cookies $(echo "$files" | sed -nE 's/.*(cgroup.threads|memory.*tasks)://p') 2>/dev/null || true
"""


@dataclass(frozen=True)
class Reading:
    """Keys are a tier, `POD`, `POD/CONTAINER` or `POD/sandbox`.

    A container is the cgroup with its tasks. A scope that crun has put around it is `POD/CONTAINER/scope`.
    """

    files: dict[str, dict[str, str]]
    paths: dict[str, str]  # On cgroup v1, in the CPU controller's tree.
    threads: dict[str, dict[int, int | None]]  # Each thread's cookie, where the kernel has cookies.

    @property
    def is_v2(self) -> bool:
        return "memory.max" in self.files["kubepods"]

    def values(self, cgroup: str, *names: str) -> tuple[str | None, ...]:
        return tuple(self.files.get(cgroup, {}).get(name) for name in names)

    def limits(self, cgroup: str) -> tuple[int | None, int | None]:
        """Return the CPU quota and the memory limit, on either cgroup version. None is no limit."""
        names = ("cpu.max", "memory.max") if self.is_v2 else ("cpu.cfs_quota_us", "memory.limit_in_bytes")
        quota, memory = (self.files[cgroup][name].split()[0] for name in names)
        return _bounded(quota), _bounded(memory)

    def cookies(self, *pods: str) -> set[int]:
        """Return the cookies of all threads in these pods, their sandboxes included."""
        return {
            cookie
            for cgroup, threads in self.threads.items()
            if cgroup.partition("/")[0] in pods
            for cookie in threads.values()
            if cookie is not None
        }

    def pods_in(self, tier: str) -> list[str]:
        below = [name for name, path in self.paths.items() if path.startswith(self.paths[tier] + "/")]
        return [name for name in below if "/" not in name and name not in TIERS]


@dataclass(frozen=True)
class Node:
    target: str  # "kind", or the lab's variant.
    directory: Path

    @property
    def setup(self) -> Setup:
        return Variant.V2.setup if self.target == "kind" else Variant(self.target).setup

    def run(self, script: str) -> str:
        if self.target == "kind":
            return run("docker", "exec", kind.NODE, "sh", "-ec", script, timeout=300)
        return run(*ssh_command(self.directory), f"set -e; {script}", timeout=300)

    def read(self) -> Reading:
        return _parse(self.run(_READ_SCRIPT))

    def write(self, cgroup: str, name: str, value: str) -> None:
        self.run(f"echo {value} >{self.read().paths[cgroup]}/{name}")

    def first_process(self, container: str) -> int:
        return min(self.read().threads[container])

    def quota_us(self, folder: str) -> int | None:
        """Return None for no quota, on either cgroup version."""
        first = self.run(f"cat {folder}/cpu.max 2>/dev/null || cat {folder}/cpu.cfs_quota_us").split()[0]
        return int(first) if first.isdigit() else None

    def burst_us(self, folder: str) -> int:
        return int(self.run(f"cat {folder}/cpu.max.burst 2>/dev/null || cat {folder}/cpu.cfs_burst_us"))

    def cpus(self, *containers: str) -> list[str]:
        """Return the CPUs that each container's first process may run on."""
        threads = self.read().threads
        files = " ".join(f"/proc/{min(threads[each])}/status" for each in containers)
        return self.run(f"sed -n 's/^Cpus_allowed_list:.//p' {files}").split()

    def restart_kubelet(self) -> None:
        """Return once it has admitted its pods again, and has had the time to report on them."""
        self.run("systemctl restart kubelet")
        settles(lambda: kubectl("exec", "service", "--", "true"))
        time.sleep(15)

    def stop_api_server(self) -> None:
        if self.target == "kind":
            self.run("mv /etc/kubernetes/manifests/kube-apiserver.yaml /root/")
        else:
            self._signal_lab(KILL_API_SERVER)

    def start_api_server(self) -> None:
        if self.target == "kind":
            self.run("mv /root/kube-apiserver.yaml /etc/kubernetes/manifests/")
        else:
            self._signal_lab(START_API_SERVER)

    def _signal_lab(self, number: int) -> None:
        pid = running_pid(Variant(self.target))
        assert pid, "the lab has stopped"
        os.kill(pid, number)


def _bounded(text: str) -> int | None:
    return int(text) if text.isdigit() and int(text) < 1 << 62 else None


def _parse(text: str) -> Reading:
    pod_logs, container_logs, rest = text.split("\n", 2)
    file_lines, _, cookie_lines = rest.partition("COOKIES\n")
    # kubelet names its log folders after the pod and the container, and ends each name with the id.
    names = {uid: pod for pod, uid in re.findall(r"_([^_ ]+)_([0-9a-f-]{32,36})\b", pod_logs)}
    names |= {id_: name for name, id_ in re.findall(r"_[^_ ]+_([^_ ]+)-([0-9a-f]{64})\.log", container_logs)}
    cookies = dict(map(int, line.split()) for line in cookie_lines.splitlines())

    scopes = set(re.findall(r"^([^:]+)/container/[^/:]+:", file_lines, flags=re.MULTILINE))
    reading = Reading(defaultdict(dict), {}, defaultdict(dict))
    for line in filter(None, file_lines.splitlines()):
        path, _, value = line.partition(":")
        folder, _, name = path.rpartition("/")
        cgroup = _name_cgroup(folder, names) + ("/scope" if folder in scopes else "")
        if name in ("cgroup.threads", "tasks"):
            reading.threads[cgroup][int(value)] = cookies.get(int(value))
            continue
        if name.startswith("cpu."):
            reading.paths[cgroup] = folder
        files = reading.files[cgroup]
        files[name] = f"{files[name]}\n{value}" if name in files and name.count(".") else value
    return Reading(dict(reading.files), reading.paths, dict(reading.threads))


def _name_cgroup(folder: str, names: dict[str, str]) -> str:
    pod = re.search(r"pod([0-9a-f_-]{32,36})", folder)
    if not pod:
        return next(tier for tier in reversed(TIERS) if tier in folder)
    pod_name = names.get(pod[1].replace("_", "-"), pod[1])
    container = re.search(r"[0-9a-f]{64}", folder)
    return f"{pod_name}/{names.get(container[0], 'sandbox')}" if container else pod_name
