"""The part of NRI's and ttrpc's messages that the agent reads or writes.

The numbers are those of NRI 0.12, and the same since 0.6. Mounts, devices and a container's environment are left
undeclared, so they are never decoded.
"""

from enum import IntEnum
from types import SimpleNamespace

from cotenant.api.protobuf import Schema, message_classes

RUNTIME_SERVICE = "nri.pkg.api.v1alpha1.Runtime"

CONTAINER_RUNNING = 3
CONTAINER_STOPPED = 4


class Event(IntEnum):
    """Named as the methods that NRI 0.12 calls. Older runtimes send most of them through StateChange."""

    RunPodSandbox = 1
    StopPodSandbox = 2
    RemovePodSandbox = 3
    CreateContainer = 4
    StartContainer = 6
    PostStartContainer = 7
    UpdateContainer = 8
    PostUpdateContainer = 9
    StopContainer = 10
    RemoveContainer = 11


_TEXT_MAP = "map<string, string>"
_SCHEMA: Schema = {
    "Request": {
        "service": (1, "string"),
        "method": (2, "string"),
        "payload": (3, "bytes"),
        "timeout_nano": (4, "int64"),
    },
    "Response": {"status": (1, "Status"), "payload": (2, "bytes")},
    "Status": {"code": (1, "int32"), "message": (2, "string")},
    "RegisterPluginRequest": {"plugin_name": (1, "string"), "plugin_idx": (2, "string")},
    "ConfigureRequest": {
        "runtime_name": (2, "string"),
        "runtime_version": (3, "string"),
        "request_timeout": (5, "int64"),
        "nri_version": (6, "string"),
    },
    "ConfigureResponse": {"events": (2, "int32")},
    "SynchronizeRequest": {
        "pods": (1, "repeated PodSandbox"),
        "containers": (2, "repeated Container"),
        "more": (3, "bool"),
    },
    "SynchronizeResponse": {"update": (1, "repeated ContainerUpdate"), "more": (2, "bool")},
    # Every event's own request starts with these fields. Only UpdateContainer has the third.
    "EventRequest": {
        "pod": (1, "PodSandbox"),
        "container": (2, "Container"),
        "linux_resources": (3, "LinuxResources"),
    },
    "StateChangeEvent": {"event": (1, "int32"), "pod": (2, "PodSandbox"), "container": (3, "Container")},
    "CreateContainerResponse": {"adjust": (1, "ContainerAdjustment")},
    "UpdateContainerResponse": {"update": (1, "repeated ContainerUpdate")},
    "PodSandbox": {
        "id": (1, "string"),
        "name": (2, "string"),
        "uid": (3, "string"),
        "namespace": (4, "string"),
        "labels": (5, _TEXT_MAP),
        "annotations": (6, _TEXT_MAP),
        "runtime_handler": (7, "string"),
        "linux": (8, "LinuxPodSandbox"),
    },
    "LinuxPodSandbox": {"cgroup_parent": (3, "string")},
    "Container": {
        "id": (1, "string"),
        "pod_sandbox_id": (2, "string"),
        "name": (3, "string"),
        "state": (4, "int32"),
        "linux": (11, "LinuxContainer"),
    },
    "LinuxContainer": {"resources": (3, "LinuxResources"), "cgroups_path": (5, "string")},
    "LinuxResources": {"memory": (1, "LinuxMemory"), "cpu": (2, "LinuxCPU"), "unified": (6, _TEXT_MAP)},
    "LinuxMemory": {"limit": (1, "OptionalInt64")},
    "LinuxCPU": {
        "shares": (1, "OptionalUInt64"),
        "quota": (2, "OptionalInt64"),
        "period": (3, "OptionalUInt64"),
    },
    "OptionalInt64": {"value": (1, "int64")},
    "OptionalUInt64": {"value": (1, "uint64")},
    "ContainerAdjustment": {"annotations": (2, _TEXT_MAP), "linux": (6, "LinuxContainerAdjustment")},
    "LinuxContainerAdjustment": {
        "resources": (2, "LinuxResources"),
        "memory_policy": (12, "LinuxMemoryPolicy"),
    },
    "LinuxMemoryPolicy": {"mode": (1, "int32"), "nodes": (2, "string"), "flags": (3, "repeated int32")},
    "ContainerUpdate": {
        "container_id": (1, "string"),
        "linux": (2, "LinuxContainerUpdate"),
        "ignore_failure": (3, "bool"),
    },
    "LinuxContainerUpdate": {"resources": (1, "LinuxResources")},
}

messages = SimpleNamespace(**message_classes("cotenant.nri", _SCHEMA))
