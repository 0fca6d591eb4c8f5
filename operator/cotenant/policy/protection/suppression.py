"""How much CPU the BE pods of a node may use, and the quota that holds them to it."""

from collections.abc import Collection, Iterable

from cotenant.api import keys
from cotenant.api.cgroup_files import CFS_PERIOD_US
from cotenant.policy.batch import cfs_quota_us
from cotenant.policy.capacity import Sum, Term
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.node.limits import whole_pod
from cotenant.policy.protection.facts import Room
from cotenant.policy.protection.sample import Sample
from cotenant.policy.protection.settings import Strategy
from cotenant.policy.qos import KubeClass, QoS

FLOOR_QUOTA_US = 2000  # A fully starved task can hold a lock that a service needs.
FEWEST_CPUS = 2
GROWTH_PERCENT = 10


def best_effort_uids(pods: Iterable[PodFacts]) -> frozenset[str]:
    return frozenset(
        pod.uid
        for pod in pods
        if pod.kube_class == KubeClass.BEST_EFFORT or pod.labels.get(keys.QOS_CLASS) == QoS.BE
    )


def allowance(strategy: Strategy, room: Room, sample: Sample, best_effort: Collection[str]) -> Sum:
    """Return the millicores that are left for BE pods below the threshold. The total can be negative."""
    percent = strategy.threshold["cpuSuppressThresholdPercent"]
    system, reserved = sample.system.cpu, room.reserved_millicores
    yielding = {each.name for each in strategy.applications if each.best_effort}
    services = sum(use.cpu for uid, use in sample.pods.items() if uid not in best_effort)
    terms = [
        Term(f"cpuSuppressThresholdPercent {percent} of capacity", room.capacity.cpu * percent // 100),
        Term("use of pods that are not BE", -services),
        Term("system use", -system) if system > reserved else Term("reserved", -reserved),
    ]
    if applications := sum(use.cpu for name, use in sample.applications.items() if name not in yielding):
        terms.append(Term("use of host applications that are not BE", -applications))
    least = strategy.threshold.get("cpuSuppressMinPercent")
    if least is not None and (lacking := room.capacity.cpu * least // 100 - Sum(tuple(terms)).total) > 0:
        terms.append(Term(f"raised to cpuSuppressMinPercent {least}", lacking))
    return Sum(tuple(terms))


def settled_millicores(allowed: int, *, by_quota: bool) -> int:
    """Return what BE pods get of an allowance that lasts."""
    if by_quota:
        return max(allowed, millicores_of(FLOOR_QUOTA_US))
    return max(-(-allowed // 1000), FEWEST_CPUS) * 1000


def millicores_of(quota_us: int) -> int:
    return quota_us * 1000 // CFS_PERIOD_US


def next_quota_us(*, allowed: int, current_us: int | None, capacity: int, floor_us: int = 0) -> int:
    """Return the tier's quota after one round. `allowed` and `capacity` are millicores, and None is no quota."""
    floor_us = max(floor_us, FLOOR_QUOTA_US)
    wanted = max(cfs_quota_us(allowed), floor_us)
    if current_us is None or wanted == floor_us:
        return wanted
    whole_us = cfs_quota_us(capacity)
    if abs(wanted - current_us) < whole_us // 100:
        return max(current_us, floor_us)
    return max(min(wanted, current_us + whole_us * GROWTH_PERCENT // 100), floor_us)


def largest_quota_us(pods: Iterable[PodFacts]) -> int:
    """cgroup v1 refuses a tier less than any pod in it has, and Kata pods keep their quota."""
    limits = (whole_pod(pod.batch).cpu_limit for pod in pods if pod.batch.containers)
    return max(map(cfs_quota_us, filter(None, limits)), default=0)
