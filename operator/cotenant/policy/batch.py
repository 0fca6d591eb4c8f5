"""What a Batch pod's containers come to together."""

import math
from collections.abc import Callable

from cotenant.api import keys
from cotenant.api.batch_spec import BatchFigures, BatchSpec
from cotenant.api.cgroup_files import CFS_PERIOD_US
from cotenant.api.quantity import parse_amounts
from cotenant.policy.requests import pod_totals

SMALLEST_QUOTA_US = 1000  # The kernel takes no less.


def cfs_quota_us(millicores: int) -> int:
    return max(millicores * CFS_PERIOD_US // 1000, SMALLEST_QUOTA_US)


def pod_figures(spec: BatchSpec) -> BatchFigures:
    """Return the pod's effective figures, without its overhead.

    One container with no limit leaves the pod with none. A container with no batch resource at all is
    not counted: it lives within the limits of the others.
    """

    def total(figure: Callable[[BatchFigures], int | None]) -> int | None:
        amounts = [
            (c.kind, {"": amount}) for c in spec.containers if (amount := figure(c.figures)) is not None
        ]
        if len(amounts) < len(spec.containers):
            return None
        return pod_totals(
            containers=[amount for kind, amount in amounts if kind == "container"],
            init_containers=[(amount, kind == "sidecar") for kind, amount in amounts if kind != "container"],
        ).get("")

    return BatchFigures(
        cpu_request=total(lambda figures: figures.cpu_request) or 0,
        cpu_limit=total(lambda figures: figures.cpu_limit),
        memory_request=total(lambda figures: figures.memory_request) or 0,
        memory_limit=total(lambda figures: figures.memory_limit),
    )


def batch_requests(spec: BatchSpec) -> BatchFigures:
    """Return what the scheduler counts of the two batch resources, without overhead."""
    totals = pod_figures(spec)
    return BatchFigures(cpu_request=totals.cpu_request, memory_request=totals.memory_request)


def overhead_figures(spec: BatchSpec) -> BatchFigures:
    """Return what the RuntimeClass adds, as both request and limit. A batch amount wins over a native one."""
    amounts = parse_amounts(spec.overhead)
    cpu = max(math.ceil(amounts.get(keys.BATCH_CPU, amounts.get("cpu", 0) * 1000)), 0)
    memory = max(math.ceil(amounts.get(keys.BATCH_MEMORY, amounts.get("memory", 0))), 0)
    return BatchFigures(cpu_request=cpu, cpu_limit=cpu, memory_request=memory, memory_limit=memory)
