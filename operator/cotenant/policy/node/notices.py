"""What a pod's owner must hear about, as an Event."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cotenant.api.errors import quoted
from cotenant.policy.kata import sandbox_annotations
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.node.limits import is_batch
from cotenant.policy.node.plan import PodPlan
from cotenant.policy.node.reclaim import STALL_SECONDS

POLICY_INVALID = "InvalidMemoryPolicy"
POLICY_NOT_APPLIED = "MemoryPolicyNotApplied"
KATA_NOT_SIZED = "KataSandboxNotSized"


@dataclass(frozen=True, slots=True)
class Notice:
    namespace: str
    name: str
    uid: str
    reason: str
    message: str


def notice(pod: PodFacts, reason: str, message: str) -> Notice:
    return Notice(pod.namespace, pod.name, pod.uid, reason, message)


def pod_notices(pod: PodFacts, plan: PodPlan, sandbox_size: Mapping[str, str]) -> Iterator[Notice]:
    if pod.memory_annotation.problem:
        yield notice(pod, "InvalidMemoryQOS", pod.memory_annotation.problem)
    if pod.standing.burst.problem:
        yield notice(pod, "InvalidCPUBurst", pod.standing.burst.problem)
    if pod.batch_problem:
        yield notice(pod, "InvalidBatchSpec", pod.batch_problem)
    if plan.kata_handler and is_batch(pod):
        wrong = [
            f"{key} is {quoted(sandbox_size.get(key))} instead of {quoted(value)}"
            for key, value in sandbox_annotations(pod.batch).items()
            if sandbox_size.get(key) != value
        ]
        if wrong:
            yield notice(
                pod,
                KATA_NOT_SIZED,
                f"a statically sized VM is too small for this pod: {', '.join(wrong)}; check that the webhook runs "
                f"and that containerd's pod_annotations for {quoted(plan.kata_handler)} list these keys, "
                "then create the pod again",
            )


def guest_not_sized(pod: PodFacts, container: str) -> Notice:
    return notice(
        pod,
        KATA_NOT_SIZED,
        f"container {quoted(container)} was created before the agent knew its limits, and runs in the VM "
        "without them; create the pod again",
    )


def policy_not_applied(pod: PodFacts, container: str, cause: str) -> Notice:
    return notice(
        pod, POLICY_NOT_APPLIED, f"container {quoted(container)} runs without its memory policy: {cause}"
    )


def throttle_released(pod: PodFacts, container: str) -> Notice:
    return notice(
        pod,
        "MemoryThrottleReleased",
        f"container {quoted(container)} stalled at memory.high for {STALL_SECONDS:.0f} s and now runs unthrottled; "
        "raise its memory request or throttlingPercent",
    )
