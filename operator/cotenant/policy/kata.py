"""The size of a Batch pod's Kata VM.

containerd tells Kata a pod's ordinary limits, and a Batch pod has none. Pod annotations of the same
names take their place, and they must be there before the sandbox is, because NRI hears of it too late.
"""

from collections.abc import Collection

from cotenant.api.batch_spec import BatchSpec
from cotenant.api.node.cgroup_files import CFS_PERIOD_US
from cotenant.policy.batch import cfs_quota_us, guest_figures

SANDBOX_CPU_PERIOD = "io.kubernetes.cri.sandbox-cpu-period"
SANDBOX_CPU_QUOTA = "io.kubernetes.cri.sandbox-cpu-quota"
SANDBOX_MEMORY = "io.kubernetes.cri.sandbox-memory"
SANDBOX_KEYS = (SANDBOX_CPU_PERIOD, SANDBOX_CPU_QUOTA, SANDBOX_MEMORY)


def is_kata_handler(handler: str | None, extra: Collection[str] = ()) -> bool:
    return handler is not None and (handler.startswith("kata") or handler in extra)


def sandbox_annotations(spec: BatchSpec, *, has_native_memory_limit: bool = False) -> dict[str, str]:
    """Return the pod's effective limits, to which Kata adds its own base. No limit, no annotation.

    The CPU figure is held back when Kata would get no memory figure: a statically sized runtime-rs
    drops its default size as soon as it has either, and would boot a VM of 32 MiB.
    """
    figures = guest_figures(spec)
    annotations = {}
    if figures.memory_limit is not None:
        annotations[SANDBOX_MEMORY] = str(figures.memory_limit)
    if figures.cpu_limit is not None and (annotations or has_native_memory_limit):
        annotations[SANDBOX_CPU_PERIOD] = str(CFS_PERIOD_US)
        annotations[SANDBOX_CPU_QUOTA] = str(cfs_quota_us(figures.cpu_limit))
    return annotations
