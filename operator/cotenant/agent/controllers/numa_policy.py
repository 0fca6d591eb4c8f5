"""NUMA memory policies: how one reaches a new container, and whether it has."""

import contextlib

from msgspec.structs import replace

from cotenant.agent.controller import Controller, InvalidAnnotation, Tick
from cotenant.agent.inventory import PodContainer
from cotenant.agent.targets import Planned
from cotenant.api.errors import InvalidField, quoted
from cotenant.api.memory_policy import MemoryPolicy, parse_policy, policy_for
from cotenant.api.node.explanation import Setting, State, compared
from cotenant.linux import runc_wrapper
from cotenant.nri.model import Adjustment, Sandbox
from cotenant.policy.features import numa_policy
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.node.feature import Notice, notice

_INVALID, _NOT_APPLIED = "InvalidMemoryPolicy", "MemoryPolicyNotApplied"
_UNDER_KATA = "Kata has no support for memory policies"


class MemoryPolicies(Controller):
    feature = numa_policy.NUMA_POLICY

    def prepare(self) -> None:
        self._numa_nodes = self.host.proc.zones().numa_nodes
        self._checked: dict[tuple[str, tuple[str, str]], Notice | None] = {}

    def container_creating(self, planned: Planned, sandbox: Sandbox, name: str) -> Adjustment | Notice | None:
        facts, runtime = planned.pod.facts, planned.node.runtime
        try:
            policy = policy_for(sandbox.annotations, name, obj=f"Pod {facts.key}")
        except InvalidField as error:
            raise InvalidAnnotation(notice(facts, _INVALID, str(error))) from None
        if policy is None:
            return None
        if cause := self._obstacle(policy, planned):
            return _not_applied(facts, name, cause)
        # NRI does not show whether runc is new enough for the field, so an installed wrapper is used as well.
        value = runc_wrapper.annotation_value(policy.kernel_mode, policy.node_list)
        return Adjustment(
            annotations={} if runtime.wrapper_problem else {runc_wrapper.ANNOTATION: value},
            memory_policy=policy if runtime.takes_memory_policy else None,
        )

    def configure(self, tick: Tick) -> None:
        """Ask the kernel, once for each running container: a runtime drops what it does not know in silence."""
        earlier, self._checked = self._checked, {}
        for planned in tick.plan.pods if tick.snapshot.enforcing and tick.snapshot.synced else ():
            for container in planned.pod.containers:
                if container.running and (annotation := _annotation(planned, container.name)):
                    key = container.id, annotation
                    with contextlib.suppress(ProcessLookupError):
                        self._checked[key] = (
                            earlier[key] if key in earlier else self._check(planned, container, annotation)
                        )

    def step(self, tick: Tick) -> None:
        notices = set(filter(None, self._checked.values()))
        tick.result.notices |= notices
        if any(each.reason == _NOT_APPLIED for each in notices) and not numa_policy.why_no_route(
            tick.snapshot.node.runtime
        ):
            told = "A container runs without its policy; see its pod's Events."
            tick.result.verdicts[numa_policy.POLICY.entry] = "Conflict", "NotApplied", told

    def read_back(self, setting: Setting, planned: Planned, cgroup: str | None) -> Setting | None:
        annotation = _annotation(planned, setting.owner.rpartition("/")[2])
        if setting.name != numa_policy.POLICY.name or annotation is None:
            return None
        pids = self.cgroups.processes(cgroup) if cgroup else []
        shown = self.host.proc.memory_policy(pids[0]) if pids else None
        if shown is None:
            return replace(setting, state=State.UNSUPPORTED if pids or planned.in_vm else State.NOT_RUNNING)
        try:
            holds = numa_policy.is_in_effect(parse_policy(*annotation, obj=planned.pod.facts.key), shown)
        except InvalidField:
            holds = False
        return replace(setting, actual=shown, state=compared(holds))

    def _obstacle(self, policy: MemoryPolicy, planned: Planned) -> str | None:
        if planned.in_vm:
            return _UNDER_KATA
        cause = numa_policy.obstacle(policy, kernel=planned.node.kernel.version, numa_nodes=self._numa_nodes)
        return cause or numa_policy.why_no_route(planned.node.runtime)

    def _check(self, planned: Planned, container: PodContainer, annotation: tuple[str, str]) -> Notice | None:
        facts = planned.pod.facts
        try:
            policy = parse_policy(*annotation, obj=f"Pod {facts.key}, container {quoted(container.name)}")
        except InvalidField as error:
            return notice(facts, _INVALID, str(error))
        if planned.in_vm:
            return _not_applied(facts, container.name, _UNDER_KATA)
        pids = self.cgroups.processes(container.cgroup)
        if not pids:
            raise ProcessLookupError
        shown = self.host.proc.memory_policy(pids[0])
        if shown is None and pids[0] not in self.cgroups.processes(container.cgroup):
            raise ProcessLookupError
        if shown is not None and numa_policy.is_in_effect(policy, shown):
            return None
        cause = self._obstacle(policy, planned) or (
            f"the kernel shows {quoted(shown)}; a policy is set only when the container is created, by a running "
            "agent, with runc 1.4 or the runc wrapper; create the pod again"
        )
        return _not_applied(facts, container.name, cause)


def _annotation(planned: Planned, container: str) -> tuple[str, str] | None:
    return next((each.memory_policy for each in planned.pod.facts.containers if each.name == container), None)


def _not_applied(pod: PodFacts, container: str, cause: str) -> Notice:
    return notice(pod, _NOT_APPLIED, f"container {quoted(container)} runs without its memory policy: {cause}")
