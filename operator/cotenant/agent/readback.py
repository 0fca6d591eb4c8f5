"""What the agent wants for a pod or its node, beside what the kernel holds at this moment."""

import os
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cotenant.agent.host import Host
from cotenant.agent.rounds import Rounds
from cotenant.agent.targets import Planned
from cotenant.api import cgroup_files as files
from cotenant.api.errors import InvalidField
from cotenant.api.explanation import Answer, Question, Setting, State
from cotenant.api.memory_policy import parse_policy
from cotenant.linux.cgroups import Cgroups
from cotenant.linux.journal import Journal
from cotenant.linux.kernel_settings import KernelSettings
from cotenant.linux.layout import outer_cgroup
from cotenant.policy.node import numa, reasons
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.node.plan import Context, plan_tiers
from cotenant.policy.protection.reasons import adjustment_reason, kernel_settings

_WATERMARKS = (files.WMARK_RATIO, files.WMARK_SCALE, files.WMARK_MIN_ADJ)
_MOST_COOKIES_SHOWN = 8


class Readback:
    """For the thread that runs the rounds. It changes nothing."""

    def __init__(self, host: Host, cgroups: Cgroups, journal: Journal, rounds: Rounds) -> None:
        self._host, self._cgroups, self._journal, self._rounds = host, cgroups, journal, rounds

    def answer(self, question: Question, pods: Sequence[Planned], context: Context) -> Answer:
        if question.pod is None:
            return Answer(self._of_node(pods, context))
        for planned in pods:
            if (planned.pod.facts.key, planned.pod.facts.uid) == (question.pod, question.uid):
                return Answer(self._of_pod(planned))
        return Answer(
            problem="it serves no such pod; the pod has ended, or is a static pod on a node without NRI"
        )

    def _of_pod(self, planned: Planned) -> list[Setting]:
        facts, context = planned.pod.facts, planned.context
        targets = {target.owner: target for target in planned.on_host}
        cgroups = {owner: target.cgroup for owner, target in targets.items()}
        found = []
        for setting in reasons.pod_settings(facts, planned.plan, context):
            cgroup = cgroups.get(setting.owner)
            if setting.name in facts.ignored_annotations:
                found.append(replace(setting, state=State.UNSUPPORTED))
            elif cgroup is None:
                found.append(replace(setting, state=_without_cgroup(setting, planned)))
            elif setting.name == reasons.CORE_SCHED_GROUP:
                found.append(self._cookie(setting, cgroup, str(planned.plan.core_sched_group)))
            elif setting.name == reasons.MEMORY_POLICY:
                found.append(self._memory_policy(setting, cgroup, facts))
            else:
                target = targets[setting.owner]
                setting = replace(setting, wanted=target.values.get(setting.name, setting.wanted))
                row = _worst([self._file(setting, each) for each in self._cgroups.levels(cgroup)])
                if row.actual is None or not self._rounds.enforcer.leaves_alone(target, row.name, row.actual):
                    found.append(row)
        adjusted = [
            each
            for owner, cgroup in cgroups.items()
            for level in self._cgroups.levels(cgroup)
            for each in self._adjusted(owner, level, facts, context)
        ]
        # A value of suppression or burst lies over the planned one.
        rows = {(each.owner, each.name): each for each in (*found, *adjusted)}
        owners = list(dict.fromkeys((facts.key, *(owner for owner, _ in rows))))
        tier = self._cgroups.layout.tier(planned.plan.tier)
        return [
            *sorted(rows.values(), key=lambda each: owners.index(each.owner)),
            *self._adjusted(planned.plan.tier, tier, None, context),
        ]

    def _of_node(self, pods: Sequence[Planned], context: Context) -> list[Setting]:
        layout, kernel = self._cgroups.layout, KernelSettings(self._host.root)
        tiers = plan_tiers((each.plan for each in pods), context)
        found = [self._file(each, layout.tier(each.owner)) for each in reasons.tier_settings(tiers, context)]
        found += (each for tier in tiers for each in self._adjusted(tier, layout.tier(tier), None, context))
        for setting in kernel_settings(context):
            actual = kernel.read(setting.name)
            state = State.UNSUPPORTED if actual is None else _compared(actual == setting.wanted)
            found.append(replace(setting, actual=actual, state=state))
        return found

    def _file(self, setting: Setting, cgroup: str) -> Setting:
        name, kernel = setting.name, self._rounds.kernel
        if name not in kernel.files:
            emulated = name in _WATERMARKS and kernel.can_reclaim
            return replace(setting, state=State.EMULATED if emulated else State.UNSUPPORTED)
        if name == files.MEMORY_HIGH and outer_cgroup(cgroup) in self._journal.record.released:
            setting = replace(setting, wanted=files.UNLIMITED, rule="released after a stall")
        return self._read(setting, cgroup, self._cgroups.readings(name, setting.wanted))

    def _adjusted(self, owner: str, cgroup: str, pod: PodFacts | None, context: Context) -> Iterator[Setting]:
        with self._journal.view() as record:
            changes = dict(record.adjusted.get(cgroup, {}))
        for name, change in changes.items():
            setting = adjustment_reason(name, pod, context).of(owner, name, change.value)
            # These move every second, and the file may be one step behind the journal.
            yield self._read(setting, cgroup, (change.value, change.previous))

    def _read(self, setting: Setting, cgroup: str, right: Sequence[str | None]) -> Setting:
        path = self._cgroups.path(cgroup, setting.name)
        actual = self._cgroups.read(cgroup, setting.name)
        if actual is None:
            return replace(setting, state=State.NOT_RUNNING)
        ceded = self._rounds.enforcer.has_ceded(cgroup, setting.name)
        state = State.CEDED if ceded else _compared(actual in right)
        return replace(setting, actual=actual, state=state, file=os.path.basename(path))

    def _cookie(self, setting: Setting, pod: str, group: str) -> Setting:
        if self._rounds.kernel.core_sched_errno:
            return replace(setting, state=State.UNSUPPORTED)
        held = self._rounds.cookies.held(pod)
        if not held:
            return replace(setting, state=State.NOT_RUNNING)
        wanted = self._rounds.cookies.cookie_of(pod, group) or max(held)
        shown = ",".join(map(str, sorted(held)[:_MOST_COOKIES_SHOWN]))
        return replace(setting, actual=f"cookie {shown}", state=_compared(held == {wanted} != {0}))

    def _memory_policy(self, setting: Setting, cgroup: str, pod: PodFacts) -> Setting:
        pids = self._cgroups.processes(cgroup)
        if not pids:
            return replace(setting, state=State.NOT_RUNNING)
        shown = self._host.proc.memory_policy(pids[0])
        if shown is None:
            return replace(setting, state=State.UNSUPPORTED)
        name = setting.owner.rpartition("/")[2]
        [(key, text)] = [
            each.memory_policy for each in pod.containers if each.name == name and each.memory_policy
        ]
        try:
            holds = numa.is_in_effect(parse_policy(key, text, obj=pod.key), shown)
        except InvalidField:
            holds = False
        return replace(setting, actual=shown, state=_compared(holds))


def _worst(levels: Sequence[Setting]) -> Setting:
    """Of a container's cgroups, show one that lacks the value, or else the one with the tasks."""
    return next((each for each in reversed(levels) if each.state != State.IN_EFFECT), levels[-1])


def _compared(same: bool) -> State:
    return State.IN_EFFECT if same else State.DIFFERS


def _without_cgroup(setting: Setting, planned: Planned) -> State:
    if not planned.plan.kata_handler:
        return State.NOT_RUNNING
    return State.UNSUPPORTED if setting.name == reasons.MEMORY_POLICY else State.IN_GUEST
