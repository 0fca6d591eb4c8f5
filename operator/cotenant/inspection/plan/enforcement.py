"""What each node would report of the features that a change touches."""

from collections.abc import Iterator

import msgspec

from cotenant.api.amount import Amount, parse_amount
from cotenant.api.cgroup_files import CPU_BURST
from cotenant.api.objects import Object
from cotenant.inspection.plan.fields import NodeChange, spec_of
from cotenant.inspection.snapshot import Snapshot
from cotenant.policy.node import status
from cotenant.policy.node.facts import NodeFacts
from cotenant.policy.node.kernel_status import kernel_of
from cotenant.policy.node.plan import Choices, Context
from cotenant.policy.node.settings import read_settings
from cotenant.policy.protection import status as protection
from cotenant.policy.protection import system
from cotenant.policy.protection.facts import Room

_NO_AGENT = {"state": "Unsupported", "reason": "NoAgent", "message": "No agent reports from there."}
_NOT_PROBED = {
    "state": "Unknown",
    "reason": "NotProbed",
    "message": "The agent finds out when it is asked; see cotenant status afterwards.",
}


def halt_of(reported: Object | None) -> Object | None:
    """Return what a node says of every feature while its agent changes nothing at all."""
    if reported is None:
        return _NO_AGENT
    features = {each["name"]: each for each in reported["features"]}
    return None if "nri" in features else features.get("batchLimits")


class Predictor:
    """Runs the agent's own judgement on the kernel that each node has reported."""

    def __init__(self, snapshot: Snapshot) -> None:
        allow_cpu_idle = bool(snapshot.flag("agent", "--allow-cpu-idle"))
        self._choices = Choices(allow_cpu_idle=allow_cpu_idle, eviction_kinds=snapshot.eviction_kinds)
        self._known: dict[bytes, dict[str, Object]] = {}  # The nodes of a pool are all alike.

    def shortfalls(self, node: Object, change: NodeChange, reported: Object | None) -> Iterator[Object]:
        """Yield each feature of the changed blocks that the node would not enforce as it is written."""
        size, probed = parse_amount(node["status"].get("capacity")), (reported or {}).get("kernel")
        always, before, after = (
            self._features(
                {name: block for name, block in spec.items() if change.touches(name)}, size, probed
            )
            for spec in ({}, spec_of(change.before), spec_of(change.after))
        )
        said = {each["name"]: each for each in (reported or {}).get("features", ())}
        for name in after.keys() - always.keys():
            verdict = after[name]
            if verdict["reason"] == "NotImplemented":
                pass  # That holds on any node, with or without an agent.
            elif halt := halt_of(reported):
                verdict = halt
            elif name in said and verdict == before.get(name):
                verdict = said[name]  # It has what only the node can know, such as another writer.
            elif not probed or (name in system.FIELDS and verdict["state"] == "Enforced"):
                verdict = _NOT_PROBED
            if verdict["state"] != "Enforced":
                yield verdict | {"name": name}

    def _features(self, spec: Object, size: Amount, probed: Object | None) -> dict[str, Object]:
        if (case := msgspec.json.encode((spec, size, probed))) not in self._known:
            settings, kernel = read_settings(spec), kernel_of(probed) if probed else status.Kernel()
            burst = protection.burst_verdict(
                [settings.protection.burst], kernel_has_burst=CPU_BURST in kernel.files
            )
            findings = status.Findings(protection={protection.BURST: burst} if burst else {})
            context = Context(settings, NodeFacts(room=Room(capacity=size)), self._choices)
            features = status.features(context, kernel, status.Usage(), findings, status.Link())
            self._known[case] = {each.name: each.to_object() for each in features}
        return self._known[case]
