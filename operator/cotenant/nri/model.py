"""What the runtime tells and is told, as plain values. Resources are named and spelt as cgroup v2 files."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from cotenant.api.memory_policy import MemoryPolicy
from cotenant.api.node import cgroup_files as files
from cotenant.nri.wire import CONTAINER_RUNNING, CONTAINER_STOPPED, messages

Resources = Mapping[str, str]

_FIRST_NRI_WITH_MEMORY_POLICY = (0, 12)


@dataclass(frozen=True, slots=True)
class Runtime:
    name: str
    version: str
    nri_version: str  # Empty before NRI 0.12.
    syncs_alone: bool = False
    """From NRI 0.8 a new plugin's sync waits for every call of the kubelet, and later calls wait for the sync."""

    @property
    def takes_memory_policy(self) -> bool:
        """Older runtimes drop the field without a word."""
        match = re.match(r"v?(\d{1,9})\.(\d{1,9})", self.nri_version)
        return match is not None and (int(match[1]), int(match[2])) >= _FIRST_NRI_WITH_MEMORY_POLICY


@dataclass(frozen=True, slots=True, kw_only=True)
class Sandbox:
    id: str
    uid: str
    namespace: str
    name: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    handler: str
    cgroup_parent: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Container:
    id: str
    sandbox_id: str
    name: str
    cgroups_path: str
    resources: Resources
    running: bool = False
    stopped: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Adjustment:
    resources: Resources = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    memory_policy: MemoryPolicy | None = None


def read_sandbox(pod: Any, keeps: Callable[[str], bool]) -> Sandbox:
    """Keep only the labels and annotations that `keeps` asks for: the rest can be 256 KiB a pod."""
    return Sandbox(
        id=pod.id,
        uid=pod.uid,
        namespace=pod.namespace,
        name=pod.name,
        labels={key: pod.labels[key] for key in pod.labels if keeps(key)},
        annotations={key: pod.annotations[key] for key in pod.annotations if keeps(key)},
        handler=pod.runtime_handler,
        cgroup_parent=pod.linux.cgroup_parent,
    )


def read_container(container: Any) -> Container:
    return Container(
        id=container.id,
        sandbox_id=container.pod_sandbox_id,
        name=container.name,
        cgroups_path=container.linux.cgroups_path,
        resources=read_resources(container.linux.resources),
        running=container.state == CONTAINER_RUNNING,
        stopped=container.state == CONTAINER_STOPPED,
    )


def read_resources(resources: Any) -> Resources:
    """Zero means that the value was not given."""
    cpu, limit = resources.cpu, resources.memory.limit.value
    values = {name: resources.unified[name] for name in resources.unified if name in files.UNIFIED}
    if cpu.shares.value:
        values[files.CPU_SHARES] = str(cpu.shares.value)
    if quota := cpu.quota.value:
        values[files.CPU_MAX] = files.cpu_max(
            quota if quota > 0 else None, cpu.period.value or files.CFS_PERIOD_US
        )
    if limit:
        values[files.MEMORY_MAX] = str(limit) if limit > 0 else files.UNLIMITED
    return values


def write_adjustment(adjustment: Adjustment) -> Any:
    reply = messages.CreateContainerResponse()
    if adjustment.resources:
        _write_resources(adjustment.resources, reply.adjust.linux.resources)
    if adjustment.annotations:
        reply.adjust.annotations.update(adjustment.annotations)
    if policy := adjustment.memory_policy:
        message = reply.adjust.linux.memory_policy
        message.SetInParent()  # MPOL_DEFAULT is all zeroes, and must still be sent.
        message.mode, message.nodes = policy.mode, policy.node_list
        message.flags.extend(policy.flags)
    return reply


def write_update(container_id: str, resources: Resources) -> Any:
    # A container that has just ended must not hold up the updates of the others.
    update = messages.ContainerUpdate(container_id=container_id, ignore_failure=True)
    _write_resources(resources, update.linux.resources)
    return update


def _write_resources(resources: Resources, message: Any) -> None:
    for name, value in resources.items():
        if name == files.CPU_SHARES:
            message.cpu.shares.value = int(value)
        elif name == files.CPU_MAX:
            quota, period = value.split()
            message.cpu.quota.value = files.number(quota)
            message.cpu.period.value = int(period)
        elif name == files.MEMORY_MAX:
            message.memory.limit.value = files.number(value)
        else:
            message.unified[name] = value
