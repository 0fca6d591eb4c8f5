"""The agent's answers to the runtime. They come from memory, and wait for neither a round nor the API server."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import replace

from cotenant.agent import metrics
from cotenant.agent.controller import InvalidAnnotation
from cotenant.agent.faults import Faults
from cotenant.agent.state import State
from cotenant.agent.targets import Planned, plan_targets
from cotenant.agent.workers import Workers
from cotenant.agent.writing.enforcer import Target
from cotenant.agent.writing.runtime_values import catching_up, for_runtime, given_back, unknown_to_runtime
from cotenant.api.node import cgroup_files as files
from cotenant.api.node.journal import Handover, RuntimeChange
from cotenant.linux.cgroups import size
from cotenant.linux.journal import Journal
from cotenant.linux.layout import outer_cgroup
from cotenant.nri.model import Adjustment, Container, Resources, Runtime, Sandbox
from cotenant.nri.plugin import Refusal
from cotenant.nri.wire import Event
from cotenant.policy.node.feature import Notice
from cotenant.policy.planning.reading import sandbox_keys

log = logging.getLogger(__name__)


class Hooks:
    def __init__(
        self,
        *,
        state: State,
        workers: Workers,
        journal: Journal,
        thread: Executor,
        tell: Callable[[Notice], None],
    ) -> None:
        self._state, self._journal = state, journal
        self._enforcer, self._controllers = workers.reconciler.enforcer, workers.controllers
        self._inventory = state.inventory
        self._thread = thread
        self._faults, self._thread_faults = Faults(), Faults()
        self._keeps = sandbox_keys()
        self._tell = tell
        self._planned: dict[str, Planned] = {}
        self._preparing: Future[None] | None = None

    def keeps(self, key: str) -> bool:
        return self._keeps(key)

    def synchronize(self, runtime: Runtime, sandboxes: list[Sandbox], containers: list[Container]) -> None:
        """Wakes a round, which repairs whatever was created while we were away."""
        self._inventory.synchronize(sandboxes, containers)
        self._planned.clear()
        self._state.set_connected(runtime)
        metrics.NRI_CONNECTED.set(1)
        told = {"runtime": runtime.name, "version": runtime.version, "containers": len(containers)}
        log.info("connected to the runtime", extra=told)

    def disconnected(self, cause: str) -> None:
        if self._state.node.runtime.problem is None:
            metrics.NRI_DISCONNECTS.inc()
            metrics.NRI_CONNECTED.set(0)
        if cause != self._state.node.runtime.problem:
            log.warning("not connected to the runtime", extra={"cause": cause})
        self._state.set_nri(cause)

    def answered(self, call: str, seconds: float) -> None:
        metrics.NRI_CALL_SECONDS.labels(call).observe(seconds)

    def create(self, sandbox: Sandbox, container: Container) -> Adjustment:
        if not self._inventory.add_sandbox(sandbox):
            return Adjustment()
        self._inventory.set_container(sandbox.uid, container)
        planned = self._plan(sandbox)
        if planned is None:
            return Adjustment()
        try:
            adjustment = self._adjustment(planned, sandbox, container.name)
        except InvalidAnnotation as error:
            self._inventory.remove_container(sandbox.uid, container.id)
            self._tell(error.notice)
            raise Refusal(str(error)) from None
        target = planned.container(container.id)
        version = planned.node.kernel.cgroup_version
        # Two plugins that set one field fail the container, so we claim none that is right already.
        values = unknown_to_runtime(target, version, container.resources) if target else {}
        if version == 1 and files.CPU_MAX in values and not self._has_room(planned, values[files.CPU_MAX]):
            del values[files.CPU_MAX]
        if target and values:
            self._hand_over(planned, container.id, replace(target, values=values), container.resources)
        return replace(adjustment, resources=values)

    def update(self, sandbox: Sandbox, container: Container, asked: Resources) -> Resources:
        """Where the kubelet asks for a value of ours, ours stays, and the kubelet's is the one to go back to.

        The runtime is about to write all that it holds, so it also hears what has changed since it last asked.
        """
        self._inventory.note_resources(sandbox.uid, container.id, asked)
        planned = self._plan(sandbox)
        pairs = planned.containers if planned else ()
        known, target = next((pair for pair in pairs if pair[0].id == container.id), (None, None))
        if planned is None or known is None or target is None:
            return {}
        version, record = planned.node.kernel.cgroup_version, self._journal.record
        values = {name: value for name, value in for_runtime(target, version, asked).items() if name in asked}
        if values:
            self._hand_over(planned, container.id, replace(target, values=values), asked)
        if planned.in_vm:
            late = unknown_to_runtime(target, version, known.resources or {})
        else:
            changes = catching_up(
                known, target, record, version, may_undo=self._state.synced and planned.is_whole
            )
            # What the kernel has refused us would fail the kubelet's update.
            refused = {
                name for cgroup, name in self._enforcer.refused if outer_cgroup(cgroup) == target.cgroup
            }
            changes = {name: change for name, change in changes.items() if name not in {*asked, *refused}}
            kubelets = {name: value for name, value in asked.items() if name not in values}
            if told := changes | given_back(record, container.id, kubelets):
                self._journal.add(Handover(container.id, target.cgroup, {}, told))
            late = {name: str(change.value) for name, change in changes.items()}
        self._inventory.note_resources(sandbox.uid, container.id, late)
        return late | values

    async def notify(self, event: Event, sandbox: Sandbox, container: Container) -> None:
        if event in (Event.StopPodSandbox, Event.RemovePodSandbox):
            self._inventory.remove_sandbox(sandbox)
            self._planned.pop(sandbox.uid, None)
        elif event is Event.StopContainer:
            self._inventory.set_container(sandbox.uid, replace(container, stopped=True))
        elif event is Event.RemoveContainer:
            self._inventory.remove_container(sandbox.uid, container.id)
        elif event is Event.PostUpdateContainer:
            self._state.changed.set()
        elif not self._inventory.add_sandbox(sandbox):
            return
        elif event is Event.PostStartContainer:
            self._inventory.mark_running(sandbox.uid, container)
        elif planned := self._plan(sandbox):
            # A pod's cgroup takes no adjustment, and a cookie needs a process. At StartContainer there is one,
            # and it still waits inside runc.
            target = planned.whole if event is Event.RunPodSandbox else planned.container(container.id)
            if target is not planned.whole and planned.in_vm:
                target = None
            # Behind work that hangs in the kernel, a wait would be in vain. The next round does the same.
            if self._preparing is None or self._preparing.done():
                self._preparing = self._thread.submit(self._prepare, planned, target)
                await asyncio.wrap_future(self._preparing)

    def _has_room(self, planned: Planned, cpu_max: str) -> bool:
        """cgroup v1 fails a container whose quota is above its pod's or tier's, which may be about to grow."""
        record = self._journal.record
        parents = (planned.pod.cgroup, planned.pod.cgroup.rpartition("/")[0])
        return planned.in_vm or all(
            size(change.value) >= size(files.rounded_cpu_max(cpu_max))
            for cgroup in parents
            for part in (record.files, record.adjusted)
            if (change := part.get(cgroup, {}).get(files.CPU_MAX))
        )

    def _plan(self, sandbox: Sandbox) -> Planned | None:
        pod = self._inventory.pod(sandbox.uid) if self._state.enforcing else None
        if pod is None:
            return None
        self._faults.start_round()
        planned = plan_targets(pod, self._state.node, self._planned.get(sandbox.uid), self._faults)
        self._planned[sandbox.uid] = planned
        return planned

    def _adjustment(self, planned: Planned, sandbox: Sandbox, name: str) -> Adjustment:
        """Raise InvalidAnnotation."""
        merged = Adjustment()
        for controller in self._controllers:
            answer: object = None
            with self._faults.contain(controller.feature):
                try:
                    answer = controller.container_creating(planned, sandbox, name)
                except InvalidAnnotation as error:
                    answer = error
            if isinstance(answer, InvalidAnnotation):
                raise answer
            if isinstance(answer, Notice):
                self._tell(answer)
            elif isinstance(answer, Adjustment):
                policy = answer.memory_policy or merged.memory_policy
                merged = Adjustment(
                    annotations={**merged.annotations, **answer.annotations}, memory_policy=policy
                )
        return merged

    def _hand_over(self, planned: Planned, container_id: str, target: Target, kubelets: Resources) -> None:
        """Journal values that the runtime is about to write for us."""
        self._inventory.note_resources(planned.pod.facts.uid, container_id, target.values)
        if planned.in_vm:
            return
        originals = {name: kubelets.get(name, files.INITIAL[name]) for name in target.values}
        in_files = self._enforcer.expected(replace(target, originals=originals))
        told = {name: RuntimeChange(originals[name], value) for name, value in target.values.items()}
        self._journal.add(Handover(container_id, target.cgroup, in_files, told))

    def _prepare(self, planned: Planned, target: Target | None) -> None:
        if target and target.values:
            self._enforcer.set_now(target)
        self._thread_faults.start_round()
        for controller in self._controllers:
            with self._thread_faults.contain(controller.feature):
                controller.container_starting(planned)
