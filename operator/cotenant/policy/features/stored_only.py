"""What Koordinator's configuration and annotations can ask for, and no feature does."""

from collections.abc import Iterator, Sequence

from cotenant.api.ignored_annotations import IGNORED_ANNOTATIONS
from cotenant.api.node.explanation import Source
from cotenant.api.objects import Object
from cotenant.policy.features.core_sched import is_chosen
from cotenant.policy.node.classes import enabled_blocks
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.node.feature import NOT_IMPLEMENTED, POD, Feature, File, Node, Reason, Status, Want

_ENTRY = "podAnnotations"


class StoredOnly(Feature[list[str]]):
    name = _ENTRY
    acts = False

    def settings(self, spec: Object) -> list[str]:
        memory, cpu = enabled_blocks(spec, "memoryQOS"), enabled_blocks(spec, "cpuQOS")
        asked = {
            "groupIdentity": cpu and not is_chosen(spec),
            "cgroupRoot": "cgroupRoot" in memory or "cgroupRoot" in cpu,
            "pageCacheLimit": any(block.get("pageCacheEnable") for block in memory.values()),
            **{name: enabled_blocks(spec, name) for name in ("resctrlQOS", "blkioQOS", "networkQOS")},
        }
        return [name for name in asked if asked[name]]

    def plan_pod(self, settings: list[str], pod: PodFacts, node: Node) -> Iterator[Want]:
        for key in pod.ignored_annotations:
            reason = Reason(IGNORED_ANNOTATIONS[key], Source.ANNOTATION, key)
            yield Want(POD, File(key, _ENTRY, backend=None), "ignored", reason)

    def status(self, settings: list[str], pods: Sequence[PodFacts], node: Node) -> Status:
        state, reason, stored = NOT_IMPLEMENTED
        more = {"groupIdentity": " For core scheduling, set policies.cpuPolicy to coreSched."}
        for name in settings:
            yield name, (state, reason, f"{stored}{more.get(name, '')}")
        if ignored := sorted({key for pod in pods for key in pod.ignored_annotations}):
            told = "; ".join(f"{key}: {IGNORED_ANNOTATIONS[key]}" for key in ignored)
            yield _ENTRY, (state, reason, f"Not acted on: {told}.")


STORED_ONLY = StoredOnly()
