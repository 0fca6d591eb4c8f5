"""Finds the containers that run in a VM without their limits."""

from cotenant.agent.controller import Controller, Tick
from cotenant.agent.writing.runtime_values import unknown_to_runtime
from cotenant.policy.features.kata import KATA, NOT_SIZED, guest_not_sized
from cotenant.policy.node.feature import Notice


class Guests(Controller):
    feature = KATA
    _notices: frozenset[Notice] = frozenset()

    def configure(self, tick: Tick) -> None:
        self._notices = frozenset(
            guest_not_sized(each.pod.facts, container.name)
            for each in tick.plan.pods
            if each.in_vm
            for container, target in each.containers
            if container.resources is not None
            and unknown_to_runtime(target, self.cgroups.layout.version, container.resources)
        )

    def step(self, tick: Tick) -> None:
        tick.result.notices |= self._notices
        if self._notices and not tick.snapshot.node.runtime.problem:
            tick.result.verdicts[KATA.name] = NOT_SIZED
