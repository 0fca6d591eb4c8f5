"""The files of a container, a pod and a tier. A file that would hold its initial value is left out."""

from dataclasses import dataclass

from cotenant.api.node import cgroup_files as files
from cotenant.policy.features.memory_qos.settings import MemorySettings
from cotenant.policy.node.facts import MOST_BYTES, PodFacts
from cotenant.policy.qos import QoS, declared_qos

Values = dict[str, str]


@dataclass(frozen=True, slots=True)
class Protection:
    min_bytes: int = 0
    low_bytes: int = 0

    def __add__(self, other: "Protection") -> "Protection":
        return Protection(self.min_bytes + other.min_bytes, self.low_bytes + other.low_bytes)


def protection(request: int, settings: MemorySettings) -> Protection:
    return Protection(
        request * settings.min_limit_percent // 100, request * settings.low_limit_percent // 100
    )


def container_figures(pod: PodFacts) -> dict[str, tuple[int, int | None]]:
    """Return request and limit of each container that runs for the pod's whole life."""
    lasting = [container for container in pod.containers if container.kind != "init"]
    mid = {each.name: each.resources.mid.memory_limit for each in pod.batch.members if each.resources.mid}
    if declared_qos(pod.labels) != QoS.BE:
        # A mid request earns no protection, which would be taken from the pods that lend it.
        return {each.name: (each.memory_request, mid.get(each.name) or each.memory_limit) for each in lasting}
    batch = {
        each.name: (each.figures.memory_request, each.figures.memory_limit) for each in pod.batch.containers
    }
    return {each.name: batch.get(each.name, (0, mid.get(each.name))) for each in lasting}


def pod_request(pod: PodFacts) -> int:
    if declared_qos(pod.labels) == QoS.BE:
        return sum(request for request, _ in container_figures(pod).values())
    return pod.memory_request


def pod_values(request: int, settings: MemorySettings, *, page: int) -> Values:
    wanted = protection(request, settings)
    if 0 < wanted.low_bytes < wanted.min_bytes:
        wanted = Protection(wanted.min_bytes, wanted.min_bytes)
    values = protection_values(wanted, page=page) | priority_values(settings)
    values |= _changed(
        {
            files.WMARK_RATIO: settings.wmark_ratio,
            files.WMARK_SCALE: settings.wmark_scale_permill,
            files.WMARK_MIN_ADJ: settings.wmark_min_adj,
        }
    )
    if settings.oom_kill_group is not None:
        values[files.OOM_GROUP] = str(settings.oom_kill_group)
    return values


def container_values(request: int, limit: int | None, settings: MemorySettings, *, page: int) -> Values:
    """`limit` is the node's allocatable memory for a container that has none, and None if that is unknown."""
    values = pod_values(request, settings, page=page)
    if settings.throttling_percent and limit is not None:
        high = request + (limit - request) * settings.throttling_percent // 100
        values[files.MEMORY_HIGH] = str(_pages(max(high, protection(request, settings).min_bytes), page))
    return values


def protection_values(wanted: Protection, *, page: int) -> Values:
    return _changed(
        {files.MEMORY_MIN: _pages(wanted.min_bytes, page), files.MEMORY_LOW: _pages(wanted.low_bytes, page)}
    )


def priority_values(settings: MemorySettings) -> Values:
    return _changed({files.USE_PRIORITY_OOM: settings.priority_enable, files.PRIORITY: settings.priority})


def _pages(amount: int, page: int) -> int:
    return min(amount, MOST_BYTES) // page * page


def _changed(numbers: dict[str, int]) -> Values:
    return {name: str(number) for name, number in numbers.items() if str(number) != files.INITIAL[name]}
