"""One round of protection: measure the node, push back, and say what the manager should hear."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from cotenant.agent.host import Host
from cotenant.agent.inventory import Pod
from cotenant.agent.protection import metrics
from cotenant.agent.protection.backstop import Backstop
from cotenant.agent.protection.brief import Brief
from cotenant.agent.protection.burster import Burster
from cotenant.agent.protection.evictions import Evictions, timestamp
from cotenant.agent.protection.faults import Faults
from cotenant.agent.protection.ledger import Ledger
from cotenant.agent.protection.node_cpus import CpuWatch, NodeCpus
from cotenant.agent.protection.sampler import STALE_SECONDS, Sampler
from cotenant.agent.protection.suppressor import Suppressor
from cotenant.agent.protection.tuner import Tuner
from cotenant.api import cgroup_files as files
from cotenant.api.nodeslo_status import Verdict
from cotenant.api.objects import Object
from cotenant.linux.cgroups import Cgroups
from cotenant.linux.journal import Journal
from cotenant.linux.kernel_settings import KernelSettings
from cotenant.policy.kata import is_kata_handler
from cotenant.policy.node.plan import Context
from cotenant.policy.protection import eviction, status
from cotenant.policy.protection.report import Collecting, History
from cotenant.policy.protection.sample import Sample
from cotenant.policy.protection.settings import Application
from cotenant.policy.protection.system import SystemPlan, field_of, plan_system

_EVICTION, _SYSTEM, _REPORT = "eviction", "kernel settings", "report"


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    verdicts: dict[str, Verdict]
    """By feature: what to say in place of its usual status."""
    requests: list[Object]
    report: Object | None = None


class ProtectionRounds:
    """`run` is for one thread at a time, about once a second."""

    def __init__(
        self, host: Host, cgroups: Cgroups, journal: Journal, eviction_kinds: Collection[str]
    ) -> None:
        self.backstop = Backstop(host, cgroups, journal)
        """`run` leaves it to another thread."""
        self._layout = cgroups.layout
        self._faults, self._cpus = Faults(), CpuWatch(host)
        self._ledger = Ledger(cgroups, journal)
        self._sampler = Sampler(host, cgroups)
        self._suppressor = Suppressor(cgroups, self._ledger)
        self._burster = Burster(cgroups, self._ledger)
        self._tuner = Tuner(KernelSettings(host.root), journal)
        self._evictions = Evictions(eviction_kinds)
        self._history = History(with_page_cache=False)
        self._system = SystemPlan({}, {})
        self._configured: tuple[tuple[Pod, ...], Context] | None = None
        self._measured_at: float | None = None

    def run(self, brief: Brief, now: float) -> Result:
        self._ledger.start_round(acting=brief.acting)
        self._faults.start_round()
        if not brief.complete:
            self._suppressor.hold()
            self._sampler.export_pressure()
            return Result(verdicts={}, requests=[])
        if (brief.pods, brief.context) != self._configured:
            self._configure(brief.pods, brief.context)
        contained, cpus, be_limit, report = self._faults.contained, NodeCpus(), None, None
        requests: list[Object] = []
        with contained(status.SUPPRESSION):
            if brief.context.settings.protection.suppresses or self._burster.has_pods:
                cpus = self._cpus.look(now)
        sample = self._measure(brief.collecting, cpus, now)
        with contained(status.SUPPRESSION):
            be_limit = self._suppressor.run(sample, cpus)
        with contained(_EVICTION):
            requests = self._evictions.run(sample, be_limit, now, brief.short_request_ids)
        with contained(status.BURST):
            self._burster.run(sample, now)
        with contained(_SYSTEM):
            (self._tuner.run if brief.acting else self._tuner.observe)(self._system.values)
        with contained(_REPORT):
            self._sampler.export_pressure()
            report = self._report(brief, now) if sample and brief.report_due else None
        return Result(verdicts=self._verdicts(brief, sample, now), requests=requests, report=report)

    def undo(self) -> list[str]:
        """Put back all that the journal lists, without a `run` before. Return what could not be."""
        self.backstop.undo()
        self._suppressor.undo()
        self._burster.undo()
        self._tuner.run({})
        refused = (self._ledger.refused | self.backstop.ledger.refused).items()
        return [
            *(f"the kernel refuses {name} of {cgroup}: {why}" for (cgroup, name), why in refused),
            *(str(message).rstrip(".") for _, _, message in self._tuner.troubles.values()),
        ]

    def _configure(self, pods: tuple[Pod, ...], context: Context) -> None:
        strategy, room, contained = context.settings.protection, context.node.room, self._faults.contained
        kata = {p.facts.uid for p in pods if is_kata_handler(p.handler, context.choices.kata_handlers)}
        self._sampler.watch(
            {pod.facts.uid: pod.cgroup for pod in pods},
            {each.name: self._cgroup_of(each) for each in strategy.applications if each.path},
            kata,
        )
        self._evictions.configure(strategy, room, [pod.facts for pod in pods])
        with contained(status.SUPPRESSION):
            self._suppressor.configure(context, pods)
        with contained(status.BURST):
            on_host = [pod for pod in pods if pod.facts.uid not in kata]
            self._burster.configure(strategy.burst, context.node, pods, on_host)
        with contained(_SYSTEM):
            self._system = plan_system(strategy.system, room.capacity.memory)
        self._configured = None if self._faults.parts else (pods, context)

    def _cgroup_of(self, application: Application) -> str:
        start = f"{self._layout.tier(application.tier)}/" if application.tier else ""
        return f"{start}{application.path}"

    def _measure(self, collecting: Collecting, cpus: NodeCpus, now: float) -> Sample | None:
        if collecting.with_page_cache != self._history.with_page_cache:
            self._history = History(with_page_cache=collecting.with_page_cache)
        samples = self._sampler.take(now, with_cache=collecting.with_page_cache, exclusive=cpus.exclusive)
        if samples or self._measured_at is None:
            self._measured_at = now
        if samples is None:
            return None
        metrics.SAMPLES.inc()
        with self._faults.contained(_REPORT):
            self._history.add(now, samples[1], collecting)
        return samples[0]

    def _report(self, brief: Brief, now: float) -> Object | None:
        applications = brief.context.settings.protection.applications
        report = self._history.status(now, brief.collecting, (pod.facts for pod in brief.pods), applications)
        return report and report | {"updateTime": timestamp()}

    def _verdicts(self, brief: Brief, sample: Sample | None, now: float) -> dict[str, Verdict]:
        strategy = brief.context.settings.protection
        told = {status.SUPPRESSION: self._suppressor.verdict, status.BURST: self._burster.verdict}
        verdicts = {name: verdict for name, verdict in told.items() if verdict}
        tier = self._layout.tier(files.BESTEFFORT)
        for (cgroup, name), cause in self._ledger.refused.items():
            suppressing = cgroup == tier or name == files.CPUSET
            verdicts[status.SUPPRESSION if suppressing else status.BURST] = status.refused(name, cause)
        for setting, verdict in self._tuner.troubles.items():
            verdicts[field_of(setting)] = verdict
        if missing := [each.name for each in strategy.applications if not self._sampler.has_found(each.name)]:
            verdicts[status.APPLICATIONS] = status.not_found(missing)
        unmeasured = sample.unmeasured if sample else ()
        if names := sorted(p.facts.key for p in brief.pods if p.facts.uid in unmeasured and p.containers):
            verdicts[status.POD_USAGE] = status.pods_not_measured(names)
        for part in self._faults.parts:
            features: dict[str, Iterable[str]] = {
                _EVICTION: eviction.working_kinds(strategy.threshold),
                _SYSTEM: strategy.system,
                _REPORT: [status.POD_USAGE],
            }
            verdicts |= dict.fromkeys(features.get(part, [part]), status.FAILED)
        if now - (self._measured_at or now) > STALE_SECONDS:
            verdicts |= dict.fromkeys(status.needing_samples(strategy), status.NOT_MEASURED)
        return verdicts
