"""Whether the VMs of Batch pods have the size that their limits ask for."""

from collections.abc import Iterator, Sequence

from cotenant.api.errors import quoted
from cotenant.api.models.nodeslo_status import Verdict
from cotenant.policy.features.batch_limits import is_batch
from cotenant.policy.kata import sandbox_annotations
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.node.feature import APPLIED, Feature, Node, Notice, Status, notice

NOT_SIZED: Verdict = (
    "Conflict",
    "SandboxNotSized",
    "A VM or its container was started without its size; see its pod's Events.",
)
_NOTICE = "KataSandboxNotSized"


class Kata(Feature[None]):
    name = "kata"

    def plan_pod(self, settings: None, pod: PodFacts, node: Node) -> Iterator[Notice]:
        if (handler := node.kata_handler(pod)) and is_batch(pod) and (wrong := _wrong_sizes(pod)):
            yield notice(
                pod,
                _NOTICE,
                f"a statically sized VM is too small for this pod: {', '.join(wrong)}; check that the webhook runs "
                f"and that containerd's pod_annotations for {quoted(handler)} list these keys, "
                "then create the pod again",
            )

    def status(self, settings: None, pods: Sequence[PodFacts], node: Node) -> Status:
        in_vms = [pod for pod in pods if node.kata_handler(pod) and is_batch(pod)]
        if not in_vms:
            return
        verdict = APPLIED
        if node.runtime.problem:
            verdict = "Unsupported", "NoNRI", "Only NRI can give limits to the containers in a VM."
        elif any(map(_wrong_sizes, in_vms)):
            verdict = NOT_SIZED
        elif unknown := sorted({str(pod.handler) for pod in in_vms} - node.options.kata_guest_bytes.keys()):
            told = (
                f"Pods of {', '.join(unknown)} get no memory limit on the host; set the guest's base memory."
            )
            verdict = "Enforced", "GuestMemoryUnknown", told
        yield self.name, verdict


KATA = Kata()


def guest_not_sized(pod: PodFacts, container: str) -> Notice:
    return notice(
        pod,
        _NOTICE,
        f"container {quoted(container)} was created before the agent knew its limits, and runs in the VM "
        "without them; create the pod again",
    )


def _wrong_sizes(pod: PodFacts) -> list[str]:
    return [
        f"{key} is {quoted(pod.sandbox_size.get(key))} instead of {quoted(value)}"
        for key, value in sandbox_annotations(pod.batch).items()
        if pod.sandbox_size.get(key) != value
    ]
