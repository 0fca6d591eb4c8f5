"""The agent's probe of its kernel as a NodeSLO's status holds it, so that `plan` can judge as the agent will."""

import errno

from cotenant.api.nodeslo_status import KernelStatus
from cotenant.api.objects import Object
from cotenant.policy.node.status import Kernel

_REFUSED = "PrctlRefused"
_ERRNOS = {"Available": 0, "NoSMT": errno.ENODEV, "KernelLacksSchedCore": errno.EINVAL, _REFUSED: errno.EPERM}


def kernel_status(kernel: Kernel) -> Object:
    words = {number: word for word, number in _ERRNOS.items()}
    return KernelStatus(
        version="{}.{}".format(*kernel.version),
        cgroup_version=kernel.cgroup_version,
        files=sorted(kernel.files),
        can_reclaim=kernel.can_reclaim,
        core_scheduling=words.get(kernel.core_sched_errno, _REFUSED),
    ).to_object()


def kernel_of(status: Object) -> Kernel:
    probed = KernelStatus.model_validate(status)
    major, minor = map(int, probed.version.split("."))
    return Kernel(
        version=(major, minor),
        cgroup_version=probed.cgroup_version,
        files=frozenset(probed.files),
        can_reclaim=probed.can_reclaim,
        core_sched_errno=_ERRNOS.get(probed.core_scheduling, _ERRNOS[_REFUSED]),
    )
