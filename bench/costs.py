"""What a running process has cost so far, from Linux's /proc."""

import re
import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """Return the CPU time of all threads, to the nanosecond. /proc/PID/stat counts in steps of 10 ms."""
    # Linux's id for another process's CPU clock, as clock_getcpuclockid(3) builds it.
    return time.clock_gettime(~pid << 3 | 2)


def rss_mib(pid: int) -> float:
    return _memory_mib(pid, "VmRSS")


def peak_rss_mib(pid: int) -> float:
    return _memory_mib(pid, "VmHWM")


def _memory_mib(pid: int, field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024
