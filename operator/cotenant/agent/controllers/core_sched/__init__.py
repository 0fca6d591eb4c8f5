"""Gives each pod the cookie of its core-scheduling group."""

import math
from collections.abc import Iterable

from msgspec.structs import replace
from prometheus_client import Gauge

from cotenant.agent.controller import Controller, Tick
from cotenant.agent.controllers.core_sched.cookies import Cookies
from cotenant.agent.inventory import Pod
from cotenant.agent.targets import Planned
from cotenant.api.node.explanation import Setting, State, compared
from cotenant.policy.features.core_sched import CORE_SCHED, GROUP, group_of
from cotenant.policy.node.feature import Node

RESCAN_SECONDS = 3.0  # How long a `kubectl exec` process may run without its cookie.
_MOST_COOKIES_SHOWN = 8

COOKIE = Gauge(
    "cotenant_agent_core_sched_cookie",
    "1 for each pod that has a cookie.",
    ["namespace", "pod", "group", "cookie"],
)


class Groups(Controller):
    feature = CORE_SCHED

    def prepare(self) -> None:
        self.cookies = Cookies(self.host.core_sched, self.cgroups, self.journal)
        self._works = not self.host.core_sched.probe()
        self._groups: dict[str, str] = {}
        self._rescan_due = -math.inf
        self._strays: list[tuple[str, str, str, str]] = []
        self._labels: set[tuple[str, ...]] = set()

    def arrive(self) -> None:
        if self._works:
            self.cookies.adopt()

    def configure(self, tick: Tick) -> None:
        pods, node = tick.snapshot.pods, tick.snapshot.node
        groups = {pod.cgroup: group for pod in pods if (group := _group(pod, node)) is not None}
        if not tick.snapshot.synced:
            with self.journal.view() as record:
                groups |= record.cookies
        if groups != self._groups:
            self._groups, self._rescan_due = groups, -math.inf

    def step(self, tick: Tick) -> None:
        snapshot = tick.snapshot
        if self._works and tick.now >= self._rescan_due:
            self._rescan_due = tick.now + RESCAN_SECONDS
            if snapshot.enforcing:
                with self.journal.view() as record:
                    marked = snapshot.journaled.intersection(record.cookies)
                self.cookies.rescan(self._groups, may_clear=marked)
                self._export(snapshot.pods)
            elif snapshot.synced:
                owners = {pod.cgroup: pod.facts.key for pod in snapshot.pods}
                self._strays = [
                    (owners[pod], "cookie", _listed(sorted(cookies)), f'that of group "{self._groups[pod]}"')
                    for pod, cookies in self.cookies.strays(self._groups)
                ]
        for stray in () if snapshot.enforcing else self._strays:
            self.writer.show(*stray)
        if self.cookies.problem and snapshot.node.settings.of(CORE_SCHED):
            tick.result.verdicts[CORE_SCHED.name] = "Unsupported", "AssignmentFailed", self.cookies.problem

    def container_starting(self, planned: Planned) -> None:
        pod, group = planned.pod, _group(planned.pod, planned.node)
        if not pod.facts.from_spec:  # A sandbox keeps the labels that it was created with.
            group = self.journal.record.cookies.get(pod.cgroup, group)
        if group is not None and self._works:
            self.cookies.join(pod.cgroup, group)

    def read_back(self, setting: Setting, planned: Planned, cgroup: str | None) -> Setting | None:
        if setting.name != GROUP.name or cgroup is None or not self._works:
            return None
        held = self.cookies.held(cgroup)
        if not held:
            return replace(setting, state=State.NOT_RUNNING)
        wanted = self.cookies.cookie_of(cgroup, str(_group(planned.pod, planned.node))) or max(held)
        shown = _listed(sorted(held)[:_MOST_COOKIES_SHOWN])
        return replace(setting, actual=f"cookie {shown}", state=compared(held == {wanted} != {0}))

    def restore(self) -> list[str]:
        marked = self.journal.record.cookies
        if not marked or not self._works:
            return []
        self.cookies.rescan({}, may_clear=list(marked))
        return (
            [f"{len(marked)} pods still have a cookie. {self.cookies.problem or ''}".strip()]
            if marked
            else []
        )

    def _export(self, pods: Iterable[Pod]) -> None:
        labels: set[tuple[str, ...]] = {
            (pod.facts.namespace, pod.facts.name, group, str(cookie))
            for pod in pods
            if (group := self._groups.get(pod.cgroup)) is not None
            and (cookie := self.cookies.cookie_of(pod.cgroup, group))
        }
        for gone in self._labels - labels:
            COOKIE.remove(*gone)
        for new in labels - self._labels:
            COOKIE.labels(*new).set(1)
        self._labels = labels


def _group(pod: Pod, node: Node) -> str | None:
    return group_of(pod.facts, node.settings.of(CORE_SCHED))


def _listed(cookies: Iterable[int]) -> str:
    return ",".join(map(str, cookies))
