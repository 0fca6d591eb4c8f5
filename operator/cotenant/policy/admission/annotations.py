"""The annotations of a pod that will have no effect."""

from collections.abc import Iterator, Mapping

from cotenant.api import keys
from cotenant.api.ignored_annotations import ignored_keys, ignored_message
from cotenant.policy.features.cpu_burst import read_burst_annotation
from cotenant.policy.features.memory_qos.settings import read_memory_annotation
from cotenant.policy.node.facts import MAX_KEPT_CHARS


def idle_annotations(annotations: Mapping[str, str]) -> Iterator[str]:
    """Yield those that Cotenant never acts on, and those that the agent will not be able to read."""
    for key in ignored_keys(annotations):
        yield f"{ignored_message(key)}; remove it, unless another tool reads it"
    for key, read in ((keys.MEMORY_QOS, read_memory_annotation), (keys.CPU_BURST, read_burst_annotation)):
        # Cut as the agent does, since the readers' caches keep the text.
        if problem := read(annotations.get(key, "")[: MAX_KEPT_CHARS + 1]).problem:
            yield problem
