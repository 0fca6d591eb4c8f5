"""How much of a node can be lent as batch and mid resources, with every term of the sums."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from cotenant.api import keys
from cotenant.api.amount import Amount, parse_amount
from cotenant.api.objects import Object, annotations_of, labels_of
from cotenant.policy.config import KeyConfig
from cotenant.policy.lending_settings import LendingSettings, lending_settings
from cotenant.policy.measurements import Measurements, PodUse, read_measurements
from cotenant.policy.qos import (
    BORROWING_PRIORITIES,
    Priority,
    QoS,
    declared_qos,
    effective_priority,
    kube_class,
)
from cotenant.policy.requests import pod_requests

ACTIVE_PHASES = ("Pending", "Running")
_LARGEST_QUANTITY = 2**63 - 1


class Tenant(NamedTuple):
    """A Pending or Running pod on the node, with its native requests."""

    cpu: int
    memory: int
    priority: Priority
    exclusive: bool  # An LSE pod keeps its CPUs, whether it uses them or not.


class Term(NamedTuple):
    name: str
    amount: int  # Milli-cores or bytes. What is taken off is negative.


@dataclass(frozen=True)
class Sum:
    terms: tuple[Term, ...]

    @property
    def total(self) -> int:
        return sum(term.amount for term in self.terms)


class Withheld(StrEnum):
    DISABLED = "Disabled"
    NO_METRICS = "NoMetrics"
    STALE_METRICS = "StaleMetrics"


@dataclass(frozen=True)
class Capacity:
    """`sums` is by resource name, and empty while `withheld` says why nothing is lent."""

    sums: dict[str, Sum] = field(default_factory=dict)
    origin: dict[str, int] = field(default_factory=dict)  # Batch resources before third parties' share.
    withheld: Withheld | None = None

    @property
    def resources(self) -> dict[str, int]:
        return {name: each.total for name, each in self.sums.items()}


def capacity_of(
    config: KeyConfig,
    node: Object,
    pods: Iterable[Object],
    nodemetric: Object | None,
    *,
    now: float | None = None,
) -> Capacity:
    """Plan from whole objects and the key colocation-config. With no `now`, a report of any age counts."""
    status = node.get("status") or {}
    name = node["metadata"].get("name", "")
    return plan_capacity(
        lending_settings(config, node=name, labels=labels_of(node), annotations=annotations_of(node)),
        capacity=parse_amount(status.get("capacity")),
        allocatable=parse_amount(status.get("allocatable") or status.get("capacity")),
        tenants=_tenants(pods),
        measured=read_measurements((nodemetric or {}).get("status")),
        now=now,
    )


def tenant(pod: Object) -> Tenant:
    spec, labels = pod.get("spec") or {}, labels_of(pod)
    requests = pod_requests(spec)
    return Tenant(
        math.ceil(requests.get("cpu", 0) * 1000),
        math.ceil(requests.get("memory", 0)),
        effective_priority(labels, spec.get("priority"), kube_class(spec)),
        declared_qos(labels) is QoS.LSE,
    )


def _tenants(pods: Iterable[Object]) -> dict[str, Tenant]:
    """A manifest may lack a status, a namespace and even a name."""
    return {
        f"{pod['metadata'].get('namespace', 'default')}/{pod['metadata'].get('name') or f'#{index}'}": tenant(
            pod
        )
        for index, pod in enumerate(pods)
        if (pod.get("status") or {}).get("phase", "Running") in ACTIVE_PHASES
    }


def stale_after_seconds(settings: LendingSettings) -> int:
    return int(settings.strategy["degradeTimeMinutes"]) * 60


def is_stale(settings: LendingSettings, measured: Measurements, now: float) -> bool:
    # A report from far in the future would otherwise never grow old.
    return abs(now - measured.time) > stale_after_seconds(settings)


def why_withheld(
    settings: LendingSettings, measured: Measurements | None, now: float | None
) -> Withheld | None:
    if not settings.strategy["enable"]:
        return Withheld.DISABLED
    if measured is None:
        return Withheld.NO_METRICS
    return Withheld.STALE_METRICS if now is not None and is_stale(settings, measured, now) else None


def plan_capacity(
    settings: LendingSettings,
    *,
    capacity: Amount,
    allocatable: Amount,
    tenants: Mapping[str, Tenant],
    measured: Measurements | None,
    now: float | None,
) -> Capacity:
    """`tenants` is by namespace/name."""
    if (withheld := why_withheld(settings, measured, now)) or measured is None:
        return Capacity(withheld=withheld)
    plan = Capacity()
    uses = {use.key: use for use in measured.pods}
    for resource in (_CPU, _MEMORY):
        size, usable = resource.of(capacity), resource.of(allocatable)
        reserved = max(size - usable, resource.of(settings.reserved))
        node = _Node(resource, settings.strategy, size, reserved, tenants, measured, uses)
        origin = _batch_terms(node)
        plan.origin[resource.batch] = Sum(origin).total
        taken = min(resource.of(settings.third_party), Sum(origin).total)
        plan.sums[resource.batch] = Sum(origin + _if_any("taken by other schedulers", -taken))
        plan.sums[resource.mid] = Sum(_mid_terms(node))
    return plan


@dataclass(frozen=True)
class _Resource:
    name: str
    title: str  # As it is spelled inside a field's name.
    batch: str
    mid: str

    def of(self, holder: Amount | Tenant | PodUse) -> int:
        return holder.cpu if self is _CPU else holder.memory


_CPU = _Resource("cpu", "CPU", keys.BATCH_CPU, keys.MID_CPU)
_MEMORY = _Resource("memory", "Memory", keys.BATCH_MEMORY, keys.MID_MEMORY)


@dataclass(frozen=True)
class _Node:
    """The node, seen for one resource."""

    resource: _Resource
    strategy: Mapping[str, Any]
    size: int
    reserved: int
    tenants: Mapping[str, Tenant]
    measured: Measurements
    uses: Mapping[str, PodUse]


def _batch_terms(node: _Node) -> tuple[Term, ...]:
    resource, of = node.resource, node.resource.of
    threshold = f"{resource.name}ReclaimThresholdPercent"
    percent = node.strategy[threshold]
    margin = node.size * abs(100 - percent) // 100
    terms = [
        Term("node capacity", node.size),
        Term(f"margin of {threshold} {percent}", -margin if percent <= 100 else margin),
    ]
    policy = node.strategy[f"{resource.name}CalculatePolicy"]
    lenders = {key: each for key, each in node.tenants.items() if each.priority not in BORROWING_PRIORITIES}
    if policy == "request" and resource is _MEMORY:
        terms += [
            Term("reserved", -node.reserved),
            Term("requests of services", -sum(map(of, lenders.values()))),
        ]
    else:
        measured = node.measured
        system = of(measured.system) + of(measured.prod_applications) + of(measured.mid_applications)
        terms.append(
            Term("system use", -system) if system > node.reserved else Term("reserved", -node.reserved)
        )
        terms += _service_terms(node, lenders, at_least_request=policy == "maxUsageRequest")
    return _bounded(terms, node, cap=f"batch{resource.title}ThresholdPercent")


def _service_terms(node: _Node, lenders: Mapping[str, Tenant], *, at_least_request: bool) -> tuple[Term, ...]:
    of = node.resource.of
    used = unmeasured = exclusive = 0
    for key, each in lenders.items():
        use = node.uses.get(key)
        if use is None:
            unmeasured += of(each)
        elif at_least_request:
            used += max(of(each), of(use))
        elif each.exclusive and node.resource is _CPU:
            exclusive += of(each)
        else:
            used += of(use)
    unknown = sum(of(use) for key, use in node.uses.items() if key not in node.tenants and not use.borrows)
    return (
        Term("use or requests of services, the larger" if at_least_request else "use of services", -used),
        *_if_any("requests of services not yet measured", -unmeasured),
        *_if_any("requests of LSE pods", -exclusive),
        *_if_any("use of services that have left", -unknown),
    )


def _mid_terms(node: _Node) -> tuple[Term, ...]:
    of, title, measured = node.resource.of, node.resource.title, node.measured
    if node.strategy.get("midReclaimMode") == "static":
        share = f"midStatic{title}ReservedPercent"
        terms = [Term(f"{share} {node.strategy[share]}", node.size * node.strategy[share] // 100)]
    else:
        system = max(node.reserved, of(measured.system) + of(measured.prod_applications))
        requested = sum(of(each) for each in node.tenants.values() if each.priority is Priority.PROD)
        percent = node.strategy["midUnallocatedPercent"]
        idle = min(of(measured.prod_reclaimable), node.size - of(measured.node))
        terms = [
            Term("predicted idle", max(idle, 0)),
            Term(f"midUnallocatedPercent {percent}", max(node.size - system - requested, 0) * percent // 100),
        ]
    return _bounded(terms, node, cap=f"mid{title}ThresholdPercent")


def _bounded(terms: Sequence[Term], node: _Node, *, cap: str) -> tuple[Term, ...]:
    total = Sum(tuple(terms)).total
    percent = node.strategy.get(cap)
    if percent is not None and total > (most := node.size * percent // 100):
        terms, total = [*terms, Term(f"above {cap} {percent}", most - total)], most
    return (
        *terms,
        *_if_any("raised to zero", max(-total, 0)),
        *_if_any("beyond what a Node can hold", min(_LARGEST_QUANTITY - total, 0)),
    )


def _if_any(name: str, amount: int) -> tuple[Term, ...]:
    return (Term(name, amount),) if amount else ()
