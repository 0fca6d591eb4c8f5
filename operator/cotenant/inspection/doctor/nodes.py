"""The checks of the config, and of what becomes of it on the nodes."""

import json
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from cotenant.api.conditions import find_condition
from cotenant.api.errors import quoted
from cotenant.api.objects import Object
from cotenant.api.wording import some
from cotenant.inspection.convergence import Finding, findings_of, rollout_of
from cotenant.inspection.doctor.problem import Problem, Severity
from cotenant.inspection.lending import Lending, offered
from cotenant.inspection.snapshot import Snapshot
from cotenant.policy.config.config_keys import THRESHOLD
from cotenant.policy.config.fields import Path, nest, show_path
from cotenant.policy.config.nodeslo import node_facts, plan_nodeslo
from cotenant.policy.config.nodeslo_report import SPEC_REFUSED
from cotenant.policy.config.overrides import managed_spec, ownership
from cotenant.policy.kata import SANDBOX_KEYS
from cotenant.policy.lending.capacity import Withheld

_OVERRIDDEN_NODES_PER_COMMAND = 500  # Their names must fit on a command line.

# Reasons that tell of a choice or a risk. Any other feature that is not enforced is an error.
_WARNINGS = ("NotImplemented", "NotAllowed", "NoSMT", "MayLivelock", "StallReleased", "GuestMemoryUnknown")
_REMEDIES = {
    "NotConnected": 'in containerd\'s config.toml, set disable = false under [plugins."io.containerd.nri.v1.nri"], '
    "and restart containerd",
    "SandboxNotSized": f"in containerd's config.toml, add {', '.join(SANDBOX_KEYS)} to pod_annotations of the "
    "Kata handler, restart containerd, and create the pods again; the webhook must be running too",
    "KoordletRunning": "remove the koordlet from these nodes, as docs/takeover.md describes",
    "CededToOtherWriter": "turn off the kubelet's feature gate MemoryQoS, or this setting",
    "ReplacedOtherValue": "turn off the kubelet's feature gate MemoryQoS, or this setting",
    "NotImplemented": "remove the setting, unless another tool acts on it",
    "NotAllowed": "allow it in the chart's values, or remove the setting",
}
_ANY_REMEDY = "mend that, or turn the feature off for these nodes with an entry in nodeStrategies"


def config_problems(snapshot: Snapshot) -> Iterator[Problem]:
    if snapshot.config is None:
        return
    check = snapshot.config.check
    for findings, severity in ((check.errors, Severity.ERROR), (check.warnings, Severity.WARNING)):
        for each in findings:
            place = ": ".join(filter(None, (each.key, each.path)))
            reason = f"Config{severity.title()}"
            yield Problem(
                severity=severity, reason=reason, message=f"{place}: {each.cause}", remedy=each.remedy
            )


def rollout_problems(snapshot: Snapshot, reporting: Collection[str]) -> Iterator[Problem]:
    refused = defaultdict(list)
    for name, nodeslo in (snapshot.nodeslos or {}).items():
        if condition := find_condition(nodeslo["status"], SPEC_REFUSED):
            refused[condition["message"]].append(name)
    for message, names in refused.items():
        cause = message.rpartition("; upgrade")[0]
        remedy = "upgrade the NodeSLO CRD, or mend the admission policy that refuses it"
        yield Problem(reason=SPEC_REFUSED, message=cause or message, remedy=remedy, nodes=names)
    if snapshot.only_observes:
        return
    explained = {name for names in refused.values() for name in names}
    if behind := [name for name in rollout_of(snapshot, reporting).behind if name not in explained]:
        yield Problem(
            reason="NodeSLOBehind",
            message="the NodeSLO is missing, or differs from the config",
            remedy="wait if a change is rolling out; otherwise read the manager's log",
            nodes=behind,
        )


def agent_problems(snapshot: Snapshot, reporting: Mapping[str, Object]) -> Iterator[Problem]:
    if snapshot.only_observes or snapshot.lacks("agent"):
        return
    if silent := [name for name in snapshot.nodes or () if name not in reporting]:
        yield Problem(
            severity=Severity.WARNING,
            reason="NoAgent",
            message="no agent reports, so nothing is enforced",
            remedy="unless that is meant, check the agent's pods there, and the chart value agent.nodeSelector",
            nodes=silent,
        )
    # One cause, such as a koordlet, can stop many features.
    by_cause: dict[object, list[Finding]] = defaultdict(list)
    for each in findings_of(reporting):
        if each.state in ("Unsupported", "Conflict") or each.reason in _WARNINGS:
            by_cause[each.reason, each.message].append(each)
    for findings in by_cause.values():
        first = findings[0]
        yield Problem(
            severity=Severity.WARNING if first.reason in _WARNINGS else Severity.ERROR,
            reason=first.reason,
            message=f"{some([each.feature for each in findings], 5)}: {first.message or first.state}",
            remedy=_REMEDIES.get(first.reason, _ANY_REMEDY),
            nodes=sorted({node for each in findings for node in each.nodes}),
        )


def override_problems(snapshot: Snapshot, kubectl: Sequence[str]) -> Iterator[Problem]:
    """`kubectl` is the start of a command that reaches this cluster."""
    if snapshot.config is None or snapshot.nodeslos is None:
        return
    groups: dict[tuple[Path, ...], list[tuple[str, list[str]]]] = defaultdict(list)
    for name, node in (snapshot.nodes or {}).items():
        live = snapshot.nodeslos.get(name, {})
        if overrides := ownership(live, snapshot.user_managers).overrides:
            held, inherited = (
                managed_spec(live),
                plan_nodeslo(snapshot.config.keys, node_facts(node), {}).fields,
            )
            paths = tuple(sorted(overrides))
            groups[paths].append((name, [_hiding(path, held[path], inherited.get(path)) for path in paths]))
    for paths, members in groups.items():
        patch = json.dumps({"spec": nest(dict.fromkeys(paths))}, separators=(",", ":"))
        for start in range(0, len(members), _OVERRIDDEN_NODES_PER_COMMAND):
            names, told = zip(*members[start : start + _OVERRIDDEN_NODES_PER_COMMAND], strict=True)
            example = "" if all(each == told[0] for each in told) else f"on {names[0]}, for one, "
            yield Problem(
                severity=Severity.WARNING,
                reason="Overridden",
                message=f"an override hides the config: {example}{some(told[0])}",
                remedy="unless that is meant, reset it",
                nodes=list(names),
                command=shlex.join([*kubectl, "patch", "nodeslo", *names, "--type=merge", "-p", patch]),
            )


def _hiding(path: Path, held: object, inherited: object) -> str:
    if held == inherited:
        return f"{show_path(path)} stays {quoted(held)} if the config changes"
    return (
        f"{show_path(path)} is {quoted(held)} and not {'unset' if inherited is None else quoted(inherited)}"
    )


def lending_problems(snapshot: Snapshot, lending: Lending) -> Iterator[Problem]:
    causes = {
        Withheld.NO_METRICS: "the NodeMetric has no report",
        Withheld.STALE_METRICS: "the NodeMetric is older than degradeTimeMinutes, or dated in the future",
        Withheld.AGENT_NOT_READY: "the agent's pod has not been Ready for a minute",
        Withheld.INVALID_ANNOTATION: "a lending annotation or ratio label has a mistake",
    }
    for reason, cause in causes.items():
        if names := lending.withheld.get(reason):
            yield Problem(
                severity=Severity.WARNING if reason is Withheld.NO_METRICS else Severity.ERROR,
                reason=reason.value,
                message=f"nothing is lent, because {cause}",
                remedy="correct what the Node's InvalidField Event names"
                if reason is Withheld.INVALID_ANNOTATION
                else "check the agent's log and the clock there",
                nodes=names,
            )
    held = snapshot.nodeslos or {}
    unguarded = [
        name
        for name, node in (snapshot.nodes or {}).items()
        if name in held
        and any(offered(node).values())
        and not held[name]["spec"].get(THRESHOLD.spec_field, {}).get("enable")
    ]
    if unguarded:
        yield Problem(
            severity=Severity.WARNING,
            reason="LendingUnguarded",
            message="capacity is lent, and nothing takes it back when services need it",
            remedy=f"set enable to true in {THRESHOLD.name}",
            nodes=unguarded,
        )
