"""One round of protection: measure the node, push back, and say what the manager should hear."""

from collections.abc import Collection
from dataclasses import dataclass

from cotenant.agent.host import Host
from cotenant.agent.inventory import Pod
from cotenant.agent.protection import metrics
from cotenant.agent.protection.burster import Burster
from cotenant.agent.protection.evictions import Evictions, timestamp
from cotenant.agent.protection.ledger import Ledger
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
from cotenant.policy.protection import status
from cotenant.policy.protection.report import Collecting, History
from cotenant.policy.protection.sample import Sample
from cotenant.policy.protection.settings import Application
from cotenant.policy.protection.system import SystemPlan, field_of, plan_system


@dataclass(frozen=True, slots=True, kw_only=True)
class Brief:
    pods: tuple[Pod, ...]
    context: Context
    acting: bool
    complete: bool
    """Until the API server has been heard, it is unknown whose use is whose, so values are only held."""
    collecting: Collecting
    report_due: bool = False
    short_request_ids: Collection[str] = ()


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
        self._layout = cgroups.layout
        self._ledger = Ledger(cgroups, journal)
        self._sampler = Sampler(host.root / "proc", cgroups)
        self._suppressor = Suppressor(host, cgroups, self._ledger)
        self._burster = Burster(cgroups, self._ledger)
        self._tuner = Tuner(KernelSettings(host.root), journal)
        self._evictions = Evictions(eviction_kinds)
        self._history = History(with_page_cache=False)
        self._system = SystemPlan({}, {})
        self._configured: tuple[tuple[Pod, ...], Context] | None = None
        self._measured_at: float | None = None

    def run(self, brief: Brief, now: float) -> Result:
        self._ledger.start_round(acting=brief.acting)
        if not brief.complete:
            self._suppressor.hold()
            self._sampler.export_pressure()
            return Result(verdicts={}, requests=[])
        if (brief.pods, brief.context) != self._configured:
            self._configure(brief.pods, brief.context)
        sample = self._measure(brief.collecting, now)
        be_limit = self._suppressor.run(sample, now)
        requests = self._evictions.run(sample, be_limit, now, brief.short_request_ids)
        self._burster.run(sample, now)
        (self._tuner.run if brief.acting else self._tuner.observe)(self._system.values)
        self._sampler.export_pressure()
        report = self._report(brief, now) if sample and brief.report_due else None
        return Result(verdicts=self._verdicts(brief, now), requests=requests, report=report)

    def undo(self) -> list[str]:
        """Put back all that the journal lists, without a `run` before. Return what could not be."""
        self._suppressor.undo()
        self._burster.undo()
        self._tuner.run({})
        refused = self._ledger.refused.items()
        return [
            *(f"the kernel refuses {name} of {cgroup}: {why}" for (cgroup, name), why in refused),
            *(str(message).rstrip(".") for _, _, message in self._tuner.troubles.values()),
        ]

    def _configure(self, pods: tuple[Pod, ...], context: Context) -> None:
        self._configured = pods, context
        strategy, room = context.settings.protection, context.node.room
        facts = [pod.facts for pod in pods]
        kata = {
            pod.cgroup: pod.facts
            for pod in pods
            if is_kata_handler(pod.handler, context.choices.kata_handlers)
        }
        self._sampler.watch(
            {pod.facts.uid: pod.cgroup for pod in pods},
            {each.name: self._cgroup_of(each) for each in strategy.applications if each.path},
        )
        self._suppressor.configure(strategy, room, facts, list(kata.values()))
        self._burster.configure(strategy.burst, context.node, pods, [p for p in pods if p.cgroup not in kata])
        self._evictions.configure(strategy, room, facts)
        self._system = plan_system(strategy.system, room.capacity.memory)

    def _cgroup_of(self, application: Application) -> str:
        start = f"{self._layout.tier(application.tier)}/" if application.tier else ""
        return f"{start}{application.path}"

    def _measure(self, collecting: Collecting, now: float) -> Sample | None:
        if collecting.with_page_cache != self._history.with_page_cache:
            self._history = History(with_page_cache=collecting.with_page_cache)
        samples = self._sampler.take(now, with_cache=collecting.with_page_cache)
        if samples or self._measured_at is None:
            self._measured_at = now
        if samples is None:
            return None
        metrics.SAMPLES.inc()
        self._history.add(now, samples[1], collecting)
        return samples[0]

    def _report(self, brief: Brief, now: float) -> Object | None:
        applications = brief.context.settings.protection.applications
        report = self._history.status(now, brief.collecting, (pod.facts for pod in brief.pods), applications)
        return report and report | {"updateTime": timestamp()}

    def _verdicts(self, brief: Brief, now: float) -> dict[str, Verdict]:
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
        if now - (self._measured_at or now) > STALE_SECONDS:
            verdicts |= dict.fromkeys(status.needing_samples(strategy), status.NOT_MEASURED)
        return verdicts
