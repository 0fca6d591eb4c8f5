"""How far the config has got: to each NodeSLO, and from there to the node's agent."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from cotenant.api import keys
from cotenant.api.conditions import find_condition
from cotenant.api.objects import Object
from cotenant.inspection.cluster_reader import ClusterReader, Output
from cotenant.inspection.snapshot import Snapshot
from cotenant.kube.lease import LEASE_SECONDS
from cotenant.kube.resources import LEASES, PODS
from cotenant.lifecycle import installation
from cotenant.policy.config.nodeslo import node_facts, plan_nodeslo
from cotenant.policy.config.overrides import managed_spec
from cotenant.policy.measurements import parse_time

_CLOCK_SLACK_SECONDS = 60  # The Lease has the manager's time, and we have the user's.


class Finding(Output):
    """What some nodes say of a feature. The message is the first node's."""

    feature: str
    state: str
    reason: str
    message: str | None
    nodes: list[str]


@dataclass
class Rollout:
    """Nodes by how far they are. Each is in one list, and all are empty if that cannot be told."""

    behind: list[str] = field(default_factory=list)  # Its NodeSLO is missing, or differs from the config.
    without_agent: list[str] = field(default_factory=list)
    catching_up: list[str] = field(default_factory=list)
    current: list[str] = field(default_factory=list)


def rollout_of(snapshot: Snapshot, reporting: Collection[str]) -> Rollout:
    rollout = Rollout()
    if snapshot.config is None or snapshot.nodeslos is None:
        return rollout
    for name, node in (snapshot.nodes or {}).items():
        live = snapshot.nodeslos.get(name, {})
        plan = plan_nodeslo(snapshot.config.keys, node_facts(node), live, snapshot.user_managers)
        if managed_spec(live) != plan.fields:
            rollout.behind.append(name)
        elif name not in reporting:
            rollout.without_agent.append(name)
        elif live["status"].get("observedGeneration") != live["metadata"]["generation"]:
            rollout.catching_up.append(name)
        else:
            rollout.current.append(name)
    return rollout


def grouped(features: Iterable[tuple[str, Object]]) -> list[Finding]:
    """Group pairs of a node and one of its features."""
    groups: dict[tuple[str, str, str], list[tuple[str, Object]]] = defaultdict(list)
    for node, feature in features:
        groups[feature["name"], feature["state"], feature["reason"]].append((node, feature))
    return [
        Finding(
            feature=name,
            state=state,
            reason=reason,
            message=members[0][1].get("message"),
            nodes=[node for node, _ in members],
        )
        for (name, state, reason), members in sorted(groups.items(), key=lambda each: each[0][0].lower())
    ]


def findings_of(reporting: Mapping[str, Object]) -> list[Finding]:
    return grouped((node, feature) for node, status in reporting.items() for feature in status["features"])


async def read_reporting(reader: ClusterReader, snapshot: Snapshot) -> dict[str, Object]:
    """Return the status of each node that has an agent. What a dead agent wrote last does not count."""
    statuses = {name: each["status"] for name, each in (snapshot.nodeslos or {}).items()}
    running: Collection[str] = () if snapshot.lacks("agent") else statuses
    if "agent" in (snapshot.workloads or {}):
        agents = await reader.list(
            PODS,
            _node_if_ready,
            without="whether each node's agent still runs",
            namespace=reader.namespace,
            labels=f"{installation.SELECTOR},{installation.COMPONENT}=agent",
        )
        running = running if agents is None else set(agents.values())
    return {name: status for name, status in statuses.items() if name in running and status.get("features")}


async def read_manager_leads(reader: ClusterReader, now: float) -> bool | None:
    lease = await reader.get(LEASES, keys.MANAGER_LEASE, without="whether a manager runs")
    return None if lease is None else is_held(lease, now)


def is_held(lease: Object, now: float) -> bool:
    spec = lease.get("spec") or {}
    if not (spec.get("holderIdentity") and spec.get("renewTime")):
        return False
    lasts = spec.get("leaseDurationSeconds") or LEASE_SECONDS
    # A time far in the future would otherwise never run out.
    return bool(abs(now - parse_time(spec["renewTime"])) < lasts + _CLOCK_SLACK_SECONDS)


def _node_if_ready(pod: Object) -> str:
    ready = find_condition(pod.get("status") or {}, "Ready") or {}
    return pod["spec"].get("nodeName", "") if ready.get("status") == "True" else ""
