"""A node made of files whose counters move."""

import contextlib
import json
import threading
import time
from collections import defaultdict

from cotenant.api.node.id_list import format_id_list
from tests.support.fixture_node import NO_PRESSURE, FixtureNode

GIB = 1 << 30
MEMORY_LISTS = ("inactive_anon", "active_anon", "inactive_file", "active_file", "unevictable")


def paired_cpus(count):
    """Two sockets of cores with two threads."""
    sockets = [cpu * 2 // count for cpu in range(count)]
    return [{"id": cpu, "core": cpu // 2, "socket": at, "node": at} for cpu, at in enumerate(sockets)]


class BusyNode(FixtureNode):
    """`uses` maps a cgroup to its cores and bytes. `system` is the same pair for all that runs outside them."""

    def __init__(self, *, version=2, cpus=None, memory=16 * GIB, cpu_policy="none", files=None, **options):
        cpus = cpus or paired_cpus(8)
        self.all_cpus = format_id_list(cpu["id"] for cpu in cpus)
        own = {"cpu.stat": _cpu_stat(0, 0), "memory.stat": _memory_stat(version, 0, 0)}
        if version == 2:
            own |= {"cpu.max.burst": "0", "cpuset.cpus": "", "cpuset.cpus.effective": self.all_cpus}
            own |= {"cpu.pressure": NO_PRESSURE}
        else:
            own |= {"cpu.cfs_burst_us": "0", "cpuset.cpus": self.all_cpus, "cpuacct.usage": "0"}
        super().__init__(version=version, files=own | (files or {}), **options)
        self.memory, self.cpu_count = memory, len(cpus)
        self.uses, self.cache, self.throttled, self.system = {}, {}, set(), (0, 0)
        self.busy_cpus = {}
        """How much of the load is on single CPUs, in cores."""
        self._cpu_us, self._throttles = defaultdict(int), defaultdict(int)
        self._write_sys("devices/system/cpu/online", self.all_cpus)
        for cpu in cpus:
            folder = f"devices/system/cpu/cpu{cpu['id']}"
            self._write_sys(f"{folder}/topology/core_id", cpu["core"])
            self._write_sys(f"{folder}/topology/physical_package_id", cpu["socket"])
            self._write_sys(f"{folder}/node{cpu['node']}/cpulist", "")
        self.write_proc("sys/vm/min_free_kbytes", "67584")
        self.write_proc("sys/vm/watermark_scale_factor", "10")
        if cpu_policy:
            self.set_cpu_policy(cpu_policy)
        self.advance(0)

    def set_cpu_policy(self, name, shared=None):
        pool = shared or (self.all_cpus if name == "static" else "")
        state = json.dumps({"policyName": name, "defaultCpuSet": pool, "checksum": 1})
        self.write_proc("1/root/var/lib/kubelet/cpu_manager_state", state)

    def advance(self, seconds):
        """Let the counters run for this long. As in a kernel, a cgroup's figures include those below it."""
        uses, cache = dict(self.uses), dict(self.cache)
        totals = defaultdict(lambda: [0, 0, 0])
        for cgroup in {*uses, *cache, *self.throttled}:
            figures = (*uses.get(cgroup, (0, 0)), cache.get(cgroup, 0))
            parts = cgroup.split("/")
            for above in ("/".join(parts[:depth]) for depth in range(len(parts) + 1)):
                totals[above] = [sum(pair) for pair in zip(totals[above], figures, strict=True)]
        cores, held, cached = totals.pop("", (0, 0, 0))
        for cgroup, (used, anonymous, file) in totals.items():
            self._cpu_us[cgroup] += round(used * seconds * 1e6)
            self._throttles[cgroup] += cgroup in self.throttled
            self.write(cgroup, "cpu.stat", _cpu_stat(self._cpu_us[cgroup], self._throttles[cgroup]))
            self.write(cgroup, "memory.stat", _memory_stat(self.version, anonymous, file))
            self.write(
                cgroup, "memory.current" if self.version == 2 else "memory.usage_in_bytes", anonymous + file
            )
            if self.version == 1:
                self.write(cgroup, "cpuacct.usage", self._cpu_us[cgroup] * 1000)
        self._cpu_us[""] += round((cores + self.system[0]) * seconds * 1e6)
        ticks, available = self._cpu_us[""] // 10_000, (self.memory - held - self.system[1]) >> 10
        # Idle, iowait and steal must not count.
        lines = [f"cpu  {ticks - ticks // 2} 0 {ticks // 2} {ticks} {ticks} 0 0 {ticks} 0 0"]
        for cpu in range(self.cpu_count):
            self._cpu_us[cpu] += round(self.busy_cpus.get(cpu, 0) * seconds * 1e6)
            lines.append(f"cpu{cpu} {self._cpu_us[cpu] // 10_000} 0 0 {ticks} 0 0 0 0 0 0")
        self.write_proc("stat", "\n".join([*lines, "intr 1"]))
        sizes = {
            "MemTotal": self.memory >> 10,
            "MemFree": available - (cached >> 10),
            "MemAvailable": available,
        }
        self.write_proc("meminfo", "\n".join(f"{name}: {size:>12} kB" for name, size in sizes.items()))

    @contextlib.contextmanager
    def counting(self):
        """Let the counters run in real time."""

        def count():
            last = time.monotonic()
            while not stopping.wait(0.2):
                earlier, last = last, time.monotonic()
                self.advance(last - earlier)

        stopping, counter = threading.Event(), threading.Thread(target=count)
        counter.start()
        try:
            yield
        finally:
            stopping.set()
            counter.join()

    def _write_sys(self, name, text):
        self.write_proc(f"../sys/{name}", text)


def _cpu_stat(used_us, throttles):
    return (
        f"usage_usec {used_us}\nuser_usec {used_us}\nsystem_usec 0\n"
        f"nr_periods {throttles}\nnr_throttled {throttles}\nthrottled_usec 0"
    )


def _memory_stat(version, anonymous, file):
    """It is as long as a kernel's, and the lines that count come as late."""
    amounts = (anonymous // 2, anonymous - anonymous // 2, file // 2, file - file // 2, 0)
    filler = [f"workingset_counter_{number} 123456" for number in range(16)]
    own = [f"{name} 0" for name in MEMORY_LISTS] if version == 1 else []
    lists = [
        f"{'total_' * (version == 1)}{name} {amount}"
        for name, amount in zip(MEMORY_LISTS, amounts, strict=True)
    ]
    return "\n".join(
        [f"{'anon' if version == 2 else 'total_rss'} {anonymous}", *filler, *own, *lists, *filler]
    )
