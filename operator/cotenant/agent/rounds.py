"""One pass over the node: plan what has changed, compare every value with the kernel, and put it right."""

import logging
import math
from collections import Counter
from dataclasses import dataclass

from cotenant.agent import metrics
from cotenant.agent.cookies import RESCAN_SECONDS, Cookies
from cotenant.agent.enforcer import Difference, Enforcer
from cotenant.agent.host import Host
from cotenant.agent.inventory import Pod
from cotenant.agent.memory_policies import MemoryPolicies
from cotenant.agent.pressure import StallWatch
from cotenant.agent.reclaimer import Reclaimer, Wish
from cotenant.agent.runtime_values import unknown_to_runtime
from cotenant.agent.slices import Slices
from cotenant.agent.targets import Planned, Planner, holding, node_targets
from cotenant.api import cgroup_files as files
from cotenant.linux.cgroups import Cgroups
from cotenant.linux.journal import Journal
from cotenant.linux.layout import outer_cgroup
from cotenant.linux.memory import Memory
from cotenant.policy.node import notices
from cotenant.policy.node.limits import is_batch
from cotenant.policy.node.notices import Notice
from cotenant.policy.node.plan import Context
from cotenant.policy.node.status import Findings, Link, Usage

log = logging.getLogger(__name__)

COOKIE = "cookie"


@dataclass(frozen=True, slots=True, kw_only=True)
class Situation:
    pods: tuple[Pod, ...]
    context: Context
    link: Link
    acting: bool
    complete: bool
    """False until the API server has been heard. What is missing until then proves nothing, so nothing is undone."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Journaled:
    """What the journal held when the situation was taken. The runtime's calls add to both meanwhile."""

    cgroups: frozenset[str]
    cookie_pods: frozenset[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    planned: list[Planned]
    """The same list for as long as nothing changes."""
    usage: Usage
    findings: Findings
    notices: frozenset[Notice]


class Rounds:
    """Holds the parts that act on the node. `run` is for one thread at a time."""

    def __init__(self, host: Host, cgroups: Cgroups, journal: Journal, policies: MemoryPolicies) -> None:
        self.kernel = host.probe(cgroups)
        self.enforcer = Enforcer(cgroups, journal)
        self.cookies = Cookies(host.core_sched, cgroups, journal)
        self.reclaimer = Reclaimer(cgroups, host.proc)
        self._cgroups, self._journal, self._policies = cgroups, journal, policies
        self._slices = Slices(host.systemd_socket, cgroups, journal)
        self._planner = Planner(self.kernel)
        self._stalls = StallWatch(Memory(cgroups))
        self._situation: Situation | None = None
        self._planned: list[Planned] = []
        self._groups: dict[str, str] = {}
        self._usage = Usage()
        self._notices: frozenset[Notice] = frozenset()
        self._ceded = self._replaced = frozenset[str]()
        self._rescan_due = -math.inf
        self._cookie_labels: set[tuple[str, ...]] = set()
        self._differences: set[Difference] = set()

    def run(self, situation: Situation, journaled: Journaled, now: float) -> Outcome:
        if situation.acting and (stalled := set(self._stalls.stalled(now))):
            with self._journal.edit() as record:
                record.released |= stalled
            metrics.THROTTLE_RELEASES.inc(len(stalled))
            self._situation = None
        changed = situation != self._situation
        if changed:
            self._replan(situation, journaled)
            self._situation = situation
        rescan = now >= self._rescan_due
        if rescan:
            self._rescan_due = now + RESCAN_SECONDS
        if not situation.acting:
            if rescan and situation.complete:
                self._observe()
        else:
            if self.enforcer.enforce(now) or changed:
                self._ceded, self._replaced = self.enforcer.ceded, self._replaced_files()
            if self._slices.follow(now):
                self.enforcer.enforce(now)
            if rescan and not self.kernel.core_sched_errno:
                self.cookies.rescan(self._groups, may_clear=journaled.cookie_pods)
                self._export_cookies()
        reasons = {each.reason for each in self._notices}
        findings = Findings(
            refused={name: cause for (_, name), cause in self.enforcer.refused.items()},
            ceded=self._ceded,
            replaced=self._replaced,
            cookie_problem=self.cookies.problem,
            released=bool(self._journal.record.released),
            policy_not_applied=notices.POLICY_NOT_APPLIED in reasons,
            kata_not_sized=notices.KATA_NOT_SIZED in reasons,
            systemd_problem=self._slices.problem,
            systemd_forgot=self._slices.forgotten,
        )
        return Outcome(planned=self._planned, usage=self._usage, findings=findings, notices=self._notices)

    def arrive(self) -> None:
        if not self.kernel.core_sched_errno:
            self.cookies.adopt()

    def leave(self) -> None:
        """A kubelet cannot restart under an idle tier, and with no agent nothing could switch that off."""
        self.enforcer.undo(files.CPU_IDLE)

    def _replan(self, situation: Situation, journaled: Journaled) -> None:
        released = frozenset(self._journal.record.released)
        planned = self._planned = self._planner.plan(situation.pods, situation.context, released)
        targets = node_targets(planned, situation.context, self._cgroups.layout, self.kernel)
        groups = {
            each.pod.cgroup: group for each in planned if (group := each.plan.core_sched_group) is not None
        }
        if not situation.complete:
            with self._journal.view() as record:
                targets, groups = holding(targets, record), groups | record.cookies
        self._learn_weight()
        levels = {each.cgroup: each for each in targets}
        levels |= {inner.cgroup: inner for each in targets for inner in each.on_each_level(self._cgroups)[1:]}
        self.enforcer.retarget(levels.values(), may_undo=journaled.cgroups)
        if groups != self._groups:
            self._groups, self._rescan_due = groups, -math.inf
        highs = {
            each.cgroup: each.values[files.MEMORY_HIGH]
            for each in targets
            if files.MEMORY_HIGH in each.values and each.cgroup == outer_cgroup(each.cgroup)
        }
        self._stalls.watch({cgroup: int(high) for cgroup, high in highs.items() if high != files.UNLIMITED})
        self._usage = Usage(
            memory=frozenset(each.plan.memory for each in planned),
            memory_policy=any(c.memory_policy for each in planned for c in each.pod.facts.containers),
            kata_handlers=frozenset(
                filter(None, (e.plan.kata_handler for e in planned if is_batch(e.pod.facts)))
            ),
            ignored_annotations=frozenset(key for e in planned for key in e.pod.facts.ignored_annotations),
        )
        self.reclaimer.wishes = self._wishes() if situation.acting else {}
        self._notices = frozenset()
        if situation.acting and situation.complete:
            self._show_differences(set())
            self._notices = self._gather_notices(released, situation.link)
            if not released <= highs.keys():
                with self._journal.edit() as record:
                    record.released.intersection_update(highs)

    def _learn_weight(self) -> None:
        """Any container whose shares the runtime has told shows its formula."""
        for container in (container for each in self._planned for container in each.pod.containers):
            if self._cgroups.knows_weight or self.kernel.cgroup_version == 1:
                return
            shares = (container.resources or {}).get(files.CPU_SHARES, files.INITIAL[files.CPU_SHARES])
            if shares != files.INITIAL[files.CPU_SHARES]:
                self._cgroups.learn_weight(
                    shares, self._cgroups.read(container.cgroup, files.CPU_SHARES) or ""
                )

    def _wishes(self) -> dict[str, Wish]:
        wishes: dict[str, Wish] = {}
        if not self.kernel.can_reclaim:
            return wishes
        for each in self._planned:
            memory = each.plan.memory
            ratio = 0 if files.WMARK_RATIO in self.kernel.files else memory.wmark_ratio
            min_adj = 0 if files.WMARK_MIN_ADJ in self.kernel.files else max(memory.wmark_min_adj, 0)
            if ratio:
                lasting = {
                    container.name for container in each.pod.facts.containers if container.kind != "init"
                }
                wish = Wish(ratio, memory.wmark_scale_permill)
                wishes |= {
                    container.cgroup: wish for container in each.pod.containers if container.name in lasting
                }
            if ratio or min_adj:
                wishes[each.pod.cgroup] = Wish(ratio, memory.wmark_scale_permill, min_adj)
        return wishes

    def _gather_notices(self, released: frozenset[str], link: Link) -> frozenset[Notice]:
        found = set(self._policies.verify(self._planned, link))
        for each in self._planned:
            pod = each.pod
            found.update(notices.pod_notices(pod.facts, each.plan, pod.sandbox_size))
            found.update(
                notices.guest_not_sized(pod.facts, container.name)
                for container, target in each.containers
                if each.plan.kata_handler
                and container.resources is not None
                and unknown_to_runtime(target, self.kernel.cgroup_version, container.resources)
            )
            found.update(
                notices.throttle_released(pod.facts, c.name) for c in pod.containers if c.cgroup in released
            )
        return frozenset(found)

    def _replaced_files(self) -> frozenset[str]:
        """Name the memory files of pods and containers in which ours has taken the place of another's value."""
        with self._journal.view() as record:
            return frozenset(
                name
                for each in self._planned
                for target in each.on_host
                for name, change in record.files.get(target.cgroup, {}).items()
                if name in files.MEMORY_QOS
                and change.original not in self._cgroups.readings(name, files.INITIAL[name])
                and change.original not in (change.value, change.previous)
            )

    def _observe(self) -> None:
        differences = set(self.enforcer.differences())
        if not self.kernel.core_sched_errno:
            owners = {each.pod.cgroup: each.pod.facts.key for each in self._planned}
            for pod, cookies in self.cookies.strays(self._groups):
                found = ",".join(map(str, sorted(cookies)))
                differences.add(
                    Difference(owners[pod], COOKIE, found, f'that of group "{self._groups[pod]}"')
                )
        self._show_differences(differences)

    def _show_differences(self, differences: set[Difference]) -> None:
        if differences == self._differences:
            return
        for each in sorted(differences - self._differences, key=lambda each: (each.owner, each.file)):
            told = {"owner": each.owner, "file": each.file, "found": each.found, "wanted": each.wanted}
            log.info("would change a value", extra=told)
        counts = Counter(each.file for each in differences)
        for name in counts.keys() | {each.file for each in self._differences}:
            metrics.DIFFERENCES.labels(name).set(counts[name])
        self._differences = differences

    def _export_cookies(self) -> None:
        labels: set[tuple[str, ...]] = {
            (each.pod.facts.namespace, each.pod.facts.name, group, str(cookie))
            for each in self._planned
            if (group := self._groups.get(each.pod.cgroup)) is not None
            and (cookie := self.cookies.cookie_of(each.pod.cgroup, group))
        }
        for gone in self._cookie_labels - labels:
            metrics.COOKIE.remove(*gone)
        for new in labels - self._cookie_labels:
            metrics.COOKIE.labels(*new).set(1)
        self._cookie_labels = labels
