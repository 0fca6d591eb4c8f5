"""The annotations of a pod that will have no effect."""

from collections.abc import Iterator, Mapping

from cotenant.api import keys
from cotenant.api.ignored_annotations import ignored_keys, ignored_message
from cotenant.policy.node.settings import read_memory_annotation
from cotenant.policy.protection.settings import read_burst_annotation


def idle_annotations(annotations: Mapping[str, str]) -> Iterator[str]:
    """Yield those that Cotenant never acts on, and those that the agent will not be able to read."""
    for key in ignored_keys(annotations):
        yield f"{ignored_message(key)}; remove it, unless another tool reads it"
    memory = read_memory_annotation(annotations.get(keys.MEMORY_QOS))
    burst = read_burst_annotation(annotations.get(keys.CPU_BURST))
    yield from filter(None, (memory.problem, burst.problem))
