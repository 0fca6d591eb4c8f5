"""What lending keeps of an agent's pod. Without a working agent, nothing takes lent capacity back."""

from typing import NamedTuple

from cotenant.api.conditions import find_condition
from cotenant.api.objects import Object
from cotenant.policy.measurements import parse_time

PATIENCE_SECONDS = 60


class AgentPod(NamedTuple):
    node: str
    unready_since: float | None  # By the clock of its node, or of the API server. None while it is Ready.


def agent_pod(pod: Object) -> AgentPod:
    ready = find_condition(pod.get("status") or {}, "Ready") or {}
    since = ready.get("lastTransitionTime") or pod["metadata"]["creationTimestamp"]
    return AgentPod(_node_of(pod["spec"]), None if ready.get("status") == "True" else parse_time(since))


def _node_of(spec: Object) -> str:
    """A DaemonSet's pod that is not scheduled yet names its node in an affinity."""
    affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
    terms = (affinity.get("requiredDuringSchedulingIgnoredDuringExecution") or {}).get("nodeSelectorTerms")
    named = (
        field["values"][0]
        for term in terms or ()
        for field in term.get("matchFields") or ()
        if field["operator"] == "In"
    )
    return spec.get("nodeName") or next(named, "")
