"""Lays the plans of the node's pods onto its cgroups."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from cotenant.agent.enforcer import Target
from cotenant.agent.inventory import Pod, PodContainer
from cotenant.api import cgroup_files as files
from cotenant.api.journal import Record
from cotenant.linux.layout import Layout
from cotenant.policy.node.plan import CgroupPlan, Context, PodPlan, plan_pod, plan_tiers
from cotenant.policy.node.status import Kernel

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Planned:
    pod: Pod
    context: Context
    plan: PodPlan
    whole: Target
    containers: tuple[tuple[PodContainer, Target], ...]

    @property
    def on_host(self) -> Iterator[Target]:
        yield self.whole
        if not self.plan.kata_handler:
            yield from (target for _, target in self.containers)

    def container(self, container_id: str) -> Target | None:
        return next((target for container, target in self.containers if container.id == container_id), None)


def plan_targets(
    pod: Pod, context: Context, kernel: Kernel, released: Collection[str], earlier: Planned | None
) -> Planned:
    """The `earlier` plan stands if only the pod's containers have come or gone."""
    if (
        earlier
        and earlier.context is context
        and (earlier.pod.facts, earlier.pod.handler) == (pod.facts, pod.handler)
    ):
        plan = earlier.plan
    else:
        plan = plan_pod(pod.facts, pod.handler, context)

    def container_target(container: PodContainer) -> Target:
        planned = plan.containers.get(container.name) or CgroupPlan()
        values = _supported(planned.values, kernel)
        if container.cgroup in released and files.MEMORY_HIGH in values:
            values[files.MEMORY_HIGH] = files.UNLIMITED
        owner = f"{pod.facts.key}/{container.name}"
        return Target(
            cgroup=container.cgroup,
            owner=owner,
            values=values,
            originals=planned.originals,
            is_container=True,
        )

    values = _supported(plan.pod.values, kernel)
    if kernel.cgroup_version == 1 and files.CPU_MAX in plan.pod.originals:
        # v1 refuses a child more quota than its parent has. Under a normalized pod, a container that is
        # created while the agent is away could not start.
        del values[files.CPU_MAX]
    elif kernel.cgroup_version == 1 and files.CPU_MAX in values:
        # Nor could one whose quota the runtime has rounded up.
        values[files.CPU_MAX] = files.rounded_cpu_max(values[files.CPU_MAX])
    whole = Target(
        cgroup=pod.cgroup,
        owner=pod.facts.key,
        values=values,
        originals=plan.pod.originals,
        is_set_up=pod.is_set_up,
    )
    return Planned(
        pod, context, plan, whole, tuple((each, container_target(each)) for each in pod.containers)
    )


class Planner:
    """Plans again only the pods that have changed."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._planned: dict[str, Planned] = {}
        self._inputs: tuple[Context, frozenset[str]] | None = None

    def plan(self, pods: Sequence[Pod], context: Context, released: frozenset[str]) -> list[Planned]:
        earlier = self._planned if self._inputs == (context, released) else {}
        self._planned, self._inputs = {}, (context, released)
        for pod in pods:
            planned = earlier.get(pod.cgroup)
            try:
                if planned is None or planned.pod is not pod:
                    planned = plan_targets(pod, context, self._kernel, released, planned)
            except Exception:
                # Whatever is odd about one pod, the others are served.
                log.exception("cannot plan a pod", extra={"pod": pod.facts.key})
                continue
            self._planned[pod.cgroup] = planned
        return list(self._planned.values())


def node_targets(pods: Sequence[Planned], context: Context, layout: Layout, kernel: Kernel) -> list[Target]:
    tiers = plan_tiers((each.plan for each in pods), context)
    # Protection is void unless every cgroup above covers it.
    covering = {name: value for name, value in tiers[files.KUBEPODS].items() if name in files.MEMORY_QOS}
    return [
        *(
            Target(cgroup=above, owner=above, values=_supported(covering, kernel))
            for above in layout.ancestors
        ),
        *(
            Target(cgroup=layout.tier(tier), owner=tier, values=_supported(tiers[tier], kernel))
            for tier in tiers
        ),
        *(target for each in pods for target in each.on_host),
    ]


def holding(targets: Sequence[Target], record: Record) -> list[Target]:
    """Let the journal's values stand, for a plan that was made without the API server."""
    merged = {target.cgroup: target for target in targets}
    containers = {each.cgroup for each in record.runtime.values()}
    for cgroup, changes in record.files.items():
        target = merged.get(cgroup) or Target(
            cgroup=cgroup, owner=cgroup, values={}, is_container=cgroup in containers
        )
        merged[cgroup] = replace(
            target, values={**target.values, **{name: c.value for name, c in changes.items()}}
        )
    return list(merged.values())


def _supported(values: Mapping[str, str], kernel: Kernel) -> dict[str, str]:
    return {name: value for name, value in values.items() if name in kernel.files}
