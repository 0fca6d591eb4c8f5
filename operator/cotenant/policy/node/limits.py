"""CPU and memory limits: a Batch or Mid pod's, which the kubelet does not see, and normalized quotas."""

import math
from dataclasses import replace
from fractions import Fraction

from cotenant.api import cgroup_files as files
from cotenant.api.batch_spec import BatchFigures, BatchSpec
from cotenant.policy.batch import SMALLEST_QUOTA_US, cfs_quota_us, overhead_figures, pod_figures
from cotenant.policy.node.facts import MOST_BYTES, PodFacts
from cotenant.policy.qos import QoS, declared_qos

FEWEST_SHARES, MOST_SHARES = 2, 262144
LARGEST_QUOTA_US = 2**44 - 1  # The kernel refuses more.


def is_batch(pod: PodFacts) -> bool:
    """Say whether the pod has batch or mid limits to enforce."""
    return enforced_spec(pod).borrows


def enforced_spec(pod: PodFacts) -> BatchSpec:
    """Batch resources count only with the label BE. Mid resources need none."""
    counts = not pod.batch.containers or declared_qos(pod.labels) == QoS.BE
    return pod.batch if counts else replace(pod.batch, containers=())


def is_normalized(pod: PodFacts) -> bool:
    """Say whether the quota of the pod's ordinary CPU limit follows the node's ratio."""
    qos = declared_qos(pod.labels)
    return qos == QoS.LS or (qos is None and not pod.standing.pinned_cpus)


def cpu_shares(millicores: int) -> int:
    return min(max(millicores * 1024 // 1000, FEWEST_SHARES), MOST_SHARES)


def cpu_max(millicores: int | None, ratio: Fraction = Fraction(1)) -> str:
    if millicores is None:
        return files.cpu_max(None)
    quota = max(math.ceil(cfs_quota_us(millicores) / ratio), SMALLEST_QUOTA_US)
    return files.cpu_max(quota if quota <= LARGEST_QUOTA_US else None)


def batch_values(figures: BatchFigures, *, ratio: Fraction, page: int) -> dict[str, str]:
    limit = figures.memory_limit
    # A runtime reads a limit of 0 as none.
    memory_max = files.UNLIMITED if limit is None or limit > MOST_BYTES else str(max(limit // page, 1) * page)
    return {
        files.CPU_SHARES: str(cpu_shares(figures.cpu_request)),
        files.CPU_MAX: cpu_max(figures.cpu_limit, ratio),
        files.MEMORY_MAX: memory_max,
    }


def whole_pod(spec: BatchSpec, *, ratio: Fraction = Fraction(1)) -> BatchFigures:
    """Return the pod's effective figures with its overhead, which never limits an unlimited pod."""
    own, overhead = pod_figures(spec, ratio=ratio), overhead_figures(spec)
    return BatchFigures(
        cpu_request=own.cpu_request + overhead.cpu_request,
        cpu_limit=own.cpu_limit and own.cpu_limit + overhead.cpu_request,
        memory_request=own.memory_request + overhead.memory_request,
        memory_limit=own.memory_limit and own.memory_limit + overhead.memory_request,
    )


def around_guest(figures: BatchFigures, guest_base_bytes: int | None) -> BatchFigures:
    """Make room for a Kata VM, which is larger than its containers. A limit below it gets the VM killed."""
    if guest_base_bytes is None or figures.memory_limit is None:
        return replace(figures, memory_limit=None)
    return replace(figures, memory_limit=figures.memory_limit + guest_base_bytes)
