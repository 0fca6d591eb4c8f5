"""CPU and memory limits: a Batch or Mid pod's, which the kubelet does not see, and normalized quotas."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

from cotenant.api import keys
from cotenant.api.batch_spec import BatchFigures, BatchSpec
from cotenant.api.node import cgroup_files as files
from cotenant.api.node.explanation import Source
from cotenant.policy.batch import SMALLEST_QUOTA_US, cfs_quota_us, overhead_figures, pod_figures, shares_of
from cotenant.policy.features.cpu_suppression import CPU_SUPPRESSION, POLICY_FIELD
from cotenant.policy.node.facts import MOST_BYTES, PodFacts
from cotenant.policy.node.feature import POD, Feature, File, Node, Notice, Owner, Reason, Status, Want, notice
from cotenant.policy.qos import KubeClass, QoS, declared_qos

FEWEST_SHARES, MOST_SHARES = 2, 262144
LARGEST_QUOTA_US = 2**44 - 1  # The kernel refuses more.

_FILES = {name: File(name, "batchLimits") for name in files.LIMITS}
_NORMALIZED = File(files.CPU_MAX, "cpuNormalization")
_BATCH_RULES = {
    files.CPU_SHARES: "the {}-cpu request",
    files.CPU_MAX: "the {}-cpu limit",
    files.MEMORY_MAX: "the {}-memory limit",
}


class BatchLimits(Feature[None]):
    name = "batchLimits"
    files = (*_FILES.values(), _NORMALIZED)

    def plan_pod(self, settings: None, pod: PodFacts, node: Node) -> Iterator[Want | Notice]:
        if pod.batch_problem:
            yield notice(pod, "InvalidBatchSpec", pod.batch_problem)
        spec, kata, ratio = enforced_spec(pod), node.kata_handler(pod), _ratio(pod, node)
        lent = {each.name: each.lent for each in shares_of(spec) if each.lent} if spec.borrows else {}
        if ratio > 1 and is_normalized(pod):
            limits = {Owner("container", c.name): c.cpu_limit for c in pod.containers if c.name not in lent}
            for owner, limit in (limits if spec.borrows else {POD: pod.cpu_limit} | limits).items():
                if limit is not None:
                    yield Want(owner, _NORMALIZED, cpu_max(limit, ratio), _by_ratio(ratio), cpu_max(limit))
        for name, figures in lent.items():
            yield from _lent_wants(Owner("container", name), figures, pod, node)
        # Koordinator's annotation does not tell a pod's ordinary resources, so such a pod waits for its spec.
        if spec.borrows and (pod.kube_class == KubeClass.BEST_EFFORT or pod.from_spec or spec.members):
            whole = whole_pod(spec, ratio=ratio)
            whole = around_guest(whole, node.options.kata_guest_bytes.get(kata)) if kata else whole
            yield from _lent_wants(POD, whole, pod, node)

    def status(self, settings: None, pods: Sequence[PodFacts], node: Node) -> Status:
        yield self.name, node.on_time
        if node.facts.cpu_ratio > 1:
            yield _NORMALIZED.entry, node.on_time


BATCH_LIMITS = BatchLimits()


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
    return qos == QoS.LS or (qos is None and not pod.pinned_cpus)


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


def _ratio(pod: PodFacts, node: Node) -> Fraction:
    """Kata sizes its VM by the quota, so there it is neither normalized nor lifted."""
    return Fraction(1) if node.kata_handler(pod) else node.facts.cpu_ratio


def _lent_wants(owner: Owner, figures: BatchFigures, pod: PodFacts, node: Node) -> Iterator[Want]:
    in_tier, ratio = pod.kube_class == KubeClass.BEST_EFFORT, _ratio(pod, node)
    # The tier's quota can take the place of a Batch pod's own only if the pod is in that tier.
    lifted = in_tier and not node.kata_handler(pod) and node.settings.of(CPU_SUPPRESSION).by_quota
    figures = replace(figures, cpu_limit=None) if lifted else figures
    for name, value in batch_values(figures, ratio=ratio, page=node.options.page_bytes).items():
        if name == files.CPU_MAX and lifted:
            reason = node.settings.reason("lifted: the tier's quota holds Batch pods", POLICY_FIELD)
        elif name == files.CPU_MAX and ratio > 1:
            reason = _by_ratio(ratio)
        else:
            rule = _BATCH_RULES[name].format("batch" if enforced_spec(pod).containers else "mid")
            reason = Reason(
                _pod_rule(rule, name, value, pod, node) if owner == POD else rule, Source.POD_SPEC
            )
        # Outside the tier a pod has ordinary resources too, and a missing batch limit must not free it of those.
        if in_tier or value != files.INITIAL[name]:
            yield Want(owner, _FILES[name], value, reason)


def _by_ratio(ratio: Fraction) -> Reason:
    rule = f"the CPU limit over the node's ratio, {float(ratio):g}"
    return Reason(rule, Source.ANNOTATION, keys.CPU_NORMALIZATION_RATIO)


def _pod_rule(rule: str, name: str, value: str, pod: PodFacts, node: Node) -> str:
    guest = node.kata_handler(pod) if name == files.MEMORY_MAX else None
    if guest and guest not in node.options.kata_guest_bytes:
        return "no limit: the guest's base memory is unknown"
    if name != files.CPU_SHARES and value == files.INITIAL[name]:
        return "no limit: a container has none"
    if pod.kube_class != KubeClass.BEST_EFFORT:
        rule = f"{rule} and the ordinary ones"
    if guest:
        rule = f"{rule} plus the guest's base"
    return f"{rule}, with overhead" if pod.batch.overhead else rule
