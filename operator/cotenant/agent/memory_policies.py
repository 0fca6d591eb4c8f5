"""NUMA memory policies: how one reaches a new container, and whether it has."""

import logging
from collections.abc import Iterable, Iterator

from cotenant.agent.host import Host
from cotenant.agent.inventory import PodContainer
from cotenant.agent.targets import Planned
from cotenant.api.errors import InvalidField, quoted
from cotenant.api.memory_policy import MemoryPolicy, parse_policy
from cotenant.linux import runc_wrapper
from cotenant.linux.cgroups import Cgroups
from cotenant.nri.model import Adjustment, Runtime
from cotenant.policy.node import numa
from cotenant.policy.node.notices import POLICY_INVALID, Notice, notice, policy_not_applied
from cotenant.policy.node.status import Link

log = logging.getLogger(__name__)

_NO_WRAPPER = "use containerd 2.3 with runc 1.4, or switch the runc wrapper on in the chart"
_UNDER_KATA = "Kata has no support for memory policies"


def keep_wrapper(host: Host, *, wanted: bool) -> str | None:
    """Install the runc wrapper, or remove ours. Return None if it is in place, and otherwise what to do."""
    try:
        if wanted:
            runc_wrapper.install(host.wrapper_folder)
            return None
        runc_wrapper.remove(host.wrapper_folder)
    except (runc_wrapper.WrapperError, OSError) as error:
        log.error("cannot set up the runc wrapper", extra={"error": str(error)})
        return str(error)
    return _NO_WRAPPER


class MemoryPolicies:
    def __init__(self, host: Host, cgroups: Cgroups, wrapper_problem: str | None) -> None:
        self._proc = host.proc
        self._cgroups = cgroups
        self._wrapper_problem = wrapper_problem
        self._kernel = host.proc.kernel_version()
        self._numa_nodes = host.proc.zones().numa_nodes
        self._checked: dict[tuple[str, tuple[str, str]], Notice | None] = {}

    def link(self, runtime: Runtime | None, problem: str | None) -> Link:
        if runtime is None or problem:
            return Link(problem=problem, policy_problem="a policy is set through NRI, which is not connected")
        if runtime.takes_memory_policy:
            return Link(policy_route="NRI")
        if self._wrapper_problem is None:
            return Link(policy_route="RuncWrapper")
        return Link(
            policy_problem=f"{runtime.name} {runtime.version} takes no memory policy over NRI; {self._wrapper_problem}"
        )

    def obstacle(self, policy: MemoryPolicy, link: Link, *, kata: bool) -> str | None:
        if kata:
            return _UNDER_KATA
        cause = numa.obstacle(policy, kernel=self._kernel, numa_nodes=self._numa_nodes)
        return cause or (None if link.policy_route else link.policy_problem)

    def adjustment(self, policy: MemoryPolicy, link: Link) -> Adjustment:
        # NRI does not show whether runc is new enough for the field, so an installed wrapper is used as well.
        value = runc_wrapper.annotation_value(policy.kernel_mode, policy.node_list)
        return Adjustment(
            annotations={} if self._wrapper_problem else {runc_wrapper.ANNOTATION: value},
            memory_policy=policy if link.policy_route == "NRI" else None,
        )

    def verify(self, pods: Iterable[Planned], link: Link) -> Iterator[Notice]:
        """Ask the kernel, once for each running container: a runtime drops what it does not know in silence."""
        earlier, self._checked = self._checked, {}
        for planned in pods:
            asked = {each.name: each.memory_policy for each in planned.pod.facts.containers}
            for container in planned.pod.containers:
                if container.running and (annotation := asked.get(container.name)):
                    key = container.id, annotation
                    try:
                        found = (
                            earlier[key]
                            if key in earlier
                            else self._check(planned, container, annotation, link)
                        )
                    except ProcessLookupError:
                        continue
                    self._checked[key] = found
                    if found:
                        yield found

    def _check(
        self, planned: Planned, container: PodContainer, annotation: tuple[str, str], link: Link
    ) -> Notice | None:
        facts = planned.pod.facts
        try:
            policy = parse_policy(*annotation, obj=f"Pod {facts.key}, container {quoted(container.name)}")
        except InvalidField as error:
            return notice(facts, POLICY_INVALID, str(error))
        if planned.plan.kata_handler:
            return policy_not_applied(facts, container.name, _UNDER_KATA)
        pids = self._cgroups.processes(container.cgroup)
        if not pids:
            raise ProcessLookupError
        shown = self._proc.memory_policy(pids[0])
        if shown is None and pids[0] not in self._cgroups.processes(container.cgroup):
            raise ProcessLookupError
        if shown is not None and numa.is_in_effect(policy, shown):
            return None
        cause = self.obstacle(policy, link, kata=False) or (
            f"the kernel shows {quoted(shown)}; a policy is set only when the container is created, by a running "
            "agent, with runc 1.4 or the runc wrapper; create the pod again"
        )
        return policy_not_applied(facts, container.name, cause)
