"""What a node says of each feature that its NodeSLO or one of its pods asks for."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from cotenant.api.models.nodeslo_status import FeatureStatus, Verdict
from cotenant.api.node.journal import FILES
from cotenant.api.objects import Object
from cotenant.policy.features import FEATURES
from cotenant.policy.node.facts import PodFacts, RuntimeConnection
from cotenant.policy.node.feature import Feature, Node, Notice
from cotenant.policy.planning.planner import Contain

FAILED: Verdict = ("Conflict", "InternalError", "The agent has failed at this; its log has the cause.")


@dataclass(slots=True, kw_only=True)
class Result:
    """How a worker's round went. Two are equal if they make the same status."""

    verdicts: dict[str, Verdict] = field(default_factory=dict)
    """By entry: what to say in place of the usual."""
    troubles: list[tuple[str, Verdict]] = field(default_factory=list)
    """With their cgroup files, the gravest first. They spoil only entries that are otherwise enforced."""
    failed: set[Feature[Any]] = field(default_factory=set)
    notices: set[Notice] = field(default_factory=set, compare=False)
    requests: list[Object] = field(default_factory=list, compare=False)
    """For evictions."""
    report: Object = field(default_factory=dict, compare=False)
    """Fields of the NodeMetric's status."""
    pause: float | None = field(default=None, compare=False)
    """Seconds until the next round, if not the usual."""


def node_status(
    pods: Sequence[PodFacts],
    node: Node,
    results: Sequence[Result] = (),
    *,
    halt: Verdict | None = None,
    contain: Contain = nullcontext,
) -> list[FeatureStatus]:
    """`halt` is why the agent changes nothing at all."""
    entries: dict[str, Verdict] = {} if halt else {"nri": _nri(node.runtime)}
    overriding: dict[str, Verdict] = {}
    troubles = [trouble for result in results for trouble in result.troubles]
    for result in () if halt else results:
        overriding |= result.verdicts
    for feature in FEATURES:
        own = None
        with contain(feature):
            own = dict(feature.status(node.settings.of(feature), pods, node))
        if halt and feature.acts:
            own = dict.fromkeys(own or (), halt)
        elif own is None or any(feature in result.failed for result in results):
            overriding |= dict.fromkeys(own or [feature.name], FAILED)
        for entry, verdict in (own or {}).items():
            names = [file.name for file in feature.files if file.entry == entry and file.backend == FILES]
            spoiling = (trouble for name, trouble in troubles if name in names and verdict[0] == "Enforced")
            entries[entry] = next(spoiling, verdict)
    return [
        FeatureStatus(name=name, state=state, reason=reason, message=message)
        for name, (state, reason, message) in sorted((entries | overriding).items())
    ]


def _nri(runtime: RuntimeConnection) -> Verdict:
    if not runtime.problem:
        return "Enforced", "Connected", None
    cannot = "Limits and cookies come late, memory policies are not set, and Kata containers are not sized."
    if runtime.waits_for_stop:
        return (
            "Unsupported",
            "WaitingForStop",
            f"{runtime.problem}; the agent connects when it has ended. {cannot}",
        )
    return "Unsupported", "NotConnected", f"{runtime.problem}; enable NRI in the runtime. {cannot}"
