"""How much CPU the BE pods of a node may use, and the quota that holds them to it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from cotenant.api.node import cgroup_files as files
from cotenant.api.node.journal import OVERLAY
from cotenant.api.objects import Object
from cotenant.policy.batch import cfs_quota_us
from cotenant.policy.config import config_keys
from cotenant.policy.features.host_applications import HOST_APPLICATIONS
from cotenant.policy.lending.capacity import Sum, Term
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.node.feature import Feature, File, Node, Owner, Reason, Status, Want
from cotenant.policy.node.sample import Sample
from cotenant.policy.qos import KubeClass, QoS, declared_qos

# The kernel hands quota to a CPU in slices of 5 ms. With less than one slice a period for each CPU, tasks wait for
# many periods: they cannot exit, and can hold a lock that a service needs.
FLOOR_PERCENT = 5
LOWEST_FLOOR_MILLICORES = 100
FEWEST_CPUS = 2
GROWTH_PERCENT = 10

POLICY_FIELD = "resourceUsedThresholdWithBE.cpuSuppressPolicy"

_QUOTA = File(files.CPU_MAX, "cpuSuppression", OVERLAY)


@dataclass(frozen=True, slots=True)
class Suppression:
    is_on: bool
    by_quota: bool
    threshold_percent: int
    min_percent: int | None


class CpuSuppression(Feature[Suppression]):
    name = _QUOTA.entry
    files = (_QUOTA,)

    def settings(self, spec: Object) -> Suppression:
        block = config_keys.THRESHOLD.defaults | spec.get("resourceUsedThresholdWithBE", {})
        return Suppression(
            is_on=block["enable"],
            by_quota=block["enable"] and block["cpuSuppressPolicy"] == "cfsQuota",
            threshold_percent=block["cpuSuppressThresholdPercent"],
            min_percent=block.get("cpuSuppressMinPercent"),
        )

    def plan_node(
        self, settings: Suppression, pods: Sequence[PodFacts], node: Node, sample: Sample | None
    ) -> Iterator[Want]:
        """The cpuset policy needs the node's CPU topology, which no object holds."""
        if sample and settings.by_quota:
            allowed = allowance(node, sample, best_effort_uids(pods)).total
            quota = next_quota_us(allowed=allowed, current_us=None, capacity=node.facts.capacity.cpu)
            reason = node.settings.reason("the BE allowance", POLICY_FIELD)
            yield Want(Owner("tier", files.BESTEFFORT), _QUOTA, files.cpu_max(quota), reason)

    def status(self, settings: Suppression, pods: Sequence[PodFacts], node: Node) -> Status:
        if settings.is_on:
            yield self.name, ("Enforced", "CfsQuota" if settings.by_quota else "Cpuset", node.facts.problem)

    def why_overlaid(self, name: str, pod: PodFacts | None, node: Node) -> Reason | None:
        if name != files.CPUSET and (pod or name != files.CPU_MAX):
            return None
        return node.settings.reason(
            "the BE allowance", "resourceUsedThresholdWithBE.cpuSuppressThresholdPercent"
        )


CPU_SUPPRESSION = CpuSuppression()


def best_effort_uids(pods: Iterable[PodFacts]) -> frozenset[str]:
    """Return the pods that the tier's limit holds. The use of every other is load, whatever its label."""
    return frozenset(pod.uid for pod in pods if pod.kube_class == KubeClass.BEST_EFFORT)


def not_held(pods: Iterable[PodFacts]) -> list[PodFacts]:
    """Return the pods that are labelled BE, but that the kubelet has put outside the tier."""
    return [p for p in pods if declared_qos(p.labels) is QoS.BE and p.kube_class != KubeClass.BEST_EFFORT]


def allowance(node: Node, sample: Sample, best_effort: Collection[str]) -> Sum:
    """Return the millicores that are left for BE pods below the threshold. The total can be negative."""
    settings, capacity = node.settings.of(CPU_SUPPRESSION), node.facts.capacity.cpu
    percent, least = settings.threshold_percent, settings.min_percent
    system, reserved = sample.system.cpu, node.facts.reserved_millicores
    yielding = {each.name for each in node.settings.of(HOST_APPLICATIONS) if each.best_effort}
    services = sum(use.cpu for uid, use in sample.pods.items() if uid not in best_effort)
    terms = [
        Term(f"cpuSuppressThresholdPercent {percent} of capacity", capacity * percent // 100),
        Term("use of pods that are not BE", -services),
        Term("system use", -system) if system > reserved else Term("reserved", -reserved),
    ]
    if applications := sum(use.cpu for name, use in sample.applications.items() if name not in yielding):
        terms.append(Term("use of host applications that are not BE", -applications))
    if overhead := sum(use for uid, use in sample.overhead_millicores.items() if uid in best_effort):
        terms.append(Term("use of Kata VMs outside their pods", -overhead))
    if (idle := sample.exclusive_millicores * percent // 100 - sample.exclusive_use) > 0:
        terms.append(Term("room on CPUs that pods have to themselves", -idle))
    if least is not None and (lacking := capacity * least // 100 - Sum(tuple(terms)).total) > 0:
        terms.append(Term(f"raised to cpuSuppressMinPercent {least}", lacking))
    return Sum(tuple(terms))


def floor_millicores(capacity: int) -> int:
    return max(capacity * FLOOR_PERCENT // 100, LOWEST_FLOOR_MILLICORES)


def settled_millicores(allowed: int, *, by_quota: bool, capacity: int = 0) -> int:
    """Return what BE pods get of an allowance that lasts."""
    if by_quota:
        return max(allowed, floor_millicores(capacity))
    return max(-(-allowed // 1000), FEWEST_CPUS) * 1000


def millicores_of(quota_us: int) -> int:
    return quota_us * 1000 // files.CFS_PERIOD_US


def next_quota_us(*, allowed: int, current_us: int | None, capacity: int, floor_us: int = 0) -> int:
    """Return the tier's quota after one round. `allowed` and `capacity` are millicores, and None is no quota."""
    floor_us = max(floor_us, cfs_quota_us(floor_millicores(capacity)))
    wanted, whole_us = max(cfs_quota_us(allowed), floor_us), cfs_quota_us(capacity)
    if current_us is not None and wanted != floor_us:
        is_near = abs(wanted - current_us) < whole_us // 100
        wanted = current_us if is_near else min(wanted, current_us + whole_us * GROWTH_PERCENT // 100)
    # systemd keeps whole percents of a CPU, and would write another value than ours.
    return files.rounded_quota_us(max(wanted, floor_us))
