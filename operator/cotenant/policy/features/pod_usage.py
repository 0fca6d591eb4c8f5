"""The node's report of what it and its pods use. It is always on, and has a status only when it falls short."""

from collections.abc import Sequence

from cotenant.api import keys
from cotenant.api.models.nodeslo_status import Verdict
from cotenant.policy.node.feature import Feature, some_names


class PodUsage(Feature[None]):
    name = "podUsage"
    pod_keys = (keys.PRIORITY_CLASS,)


POD_USAGE = PodUsage()


def pods_not_measured(pods: Sequence[str]) -> Verdict:
    return (
        "Unsupported",
        "NotMeasured",
        f"The use of {some_names(pods)} counts as the system's, since the VM is outside the pod's cgroup; "
        "set Kata's sandbox_cgroup_only to true.",
    )
