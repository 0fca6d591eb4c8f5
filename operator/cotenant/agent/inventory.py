"""The node's pods, from two sources: the API server knows their specs, and the runtime knows them first."""

from collections.abc import Callable, Iterable, Mapping
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field, replace

from cotenant.linux.layout import Layout
from cotenant.nri.model import Container, Resources, Sandbox
from cotenant.policy.node.facts import TIER_OF_CLASS, PodFacts
from cotenant.policy.planning.reading import ApiPod, sandbox_facts


@dataclass(frozen=True, slots=True, kw_only=True)
class PodContainer:
    id: str
    name: str
    cgroup: str
    running: bool
    resources: Resources | None
    """What the runtime holds for it, if the runtime has told of it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Pod:
    facts: PodFacts
    cgroup: str
    containers: tuple[PodContainer, ...]
    is_set_up: bool
    """The kubelet makes the cgroup and then writes its values. A sandbox or a container shows that it has."""


@dataclass(frozen=True, slots=True)
class _Sandbox:
    facts: PodFacts
    handler: str


@dataclass(slots=True)
class _Entry:
    api: ApiPod | None = None
    deleted: bool = False
    """The spec stays in use for as long as the pod of a deleted object still runs."""
    sandboxes: dict[str, _Sandbox] = field(default_factory=dict)
    containers: dict[str, Container] = field(default_factory=dict)


class Inventory:
    """For one thread. What it hands out never changes, and is the same object while the pod is the same."""

    def __init__(
        self, layout: Layout, on_change: Callable[[], None], static_pods: Mapping[str, str] | None = None
    ) -> None:
        """`static_pods` are those that the runtime showed an earlier agent. They count until it is heard again."""
        self._vouched_for = dict(static_pods or {})
        self._layout = layout
        self._on_change = on_change
        self._entries: dict[str, _Entry] = {}
        self._mirrors: dict[str, ApiPod] = {}
        self._handlers: dict[str, str] = {}
        self._released = frozenset[str]()
        self._stale: set[str] = set()
        self._pods: dict[str, Pod] = {}
        self._all: tuple[Pod, ...] = ()

    def pods(self) -> tuple[Pod, ...]:
        if self._stale:
            for uid in self._stale:
                pod = self.pod(uid)
                if pod is None:
                    self._pods.pop(uid, None)
                elif pod != self._pods.get(uid):
                    self._pods[uid] = pod
                entry = self._entries.get(uid)
                if entry and pod is None and not entry.sandboxes and (entry.api is None or entry.deleted):
                    del self._entries[uid]
            self._stale.clear()
            self._all = tuple(self._pods.values())
        return self._all

    def pod(self, uid: str) -> Pod | None:
        """Return a pod that is pending or running."""
        entry = self._entries.get(uid) or _Entry()
        sandbox = next(reversed(entry.sandboxes.values()), None)
        api = entry.api
        key = sandbox.facts.key if sandbox else self._vouched_for.get(uid, "")
        if api is None and (mirror := self._mirrors.get(key)) and mirror.static_uid == uid:
            api = replace(mirror, facts=replace(mirror.facts, uid=uid), finished=False)
        if api and not api.finished and (sandbox or not entry.deleted):
            facts = api.facts
        elif sandbox and not api:
            facts = sandbox.facts
        else:
            return None
        at_creation = sandbox.facts if sandbox else facts
        cgroup = self._layout.pod(TIER_OF_CLASS[at_creation.kube_class], uid)
        if cgroup is None:
            return None
        containers = tuple(self._containers(cgroup, entry, api.running if api else {}))
        facts = replace(
            facts,
            handler=sandbox.handler if sandbox else self._handlers.get(facts.runtime_class or ""),
            sandbox_size=at_creation.sandbox_size,
            released=frozenset(each.name for each in containers if each.cgroup in self._released),
        )
        return Pod(
            facts=facts,
            cgroup=cgroup,
            containers=containers,
            is_set_up=bool(sandbox or (api and api.running)),
        )

    def on_pod(self, key: str, old: ApiPod | None, new: ApiPod | None) -> None:
        if old == new:
            return
        if old and (new is None or new.facts.uid != old.facts.uid):
            if old.static_uid is None:
                self._edit(old.facts.uid).deleted = True
            else:
                self._mirrors.pop(key, None)
                self._edit(old.static_uid)
        if new and new.static_uid is None:
            entry = self._edit(new.facts.uid)
            entry.api, entry.deleted = new, False
        elif new and new.static_uid is not None:
            # A mirror pod counts only once the runtime shows a sandbox of the same name and that UID.
            self._mirrors[key] = new
            self._edit(new.static_uid)

    def note_released(self, cgroups: AbstractSet[str]) -> None:
        """`cgroups` are those of the containers that have stalled at memory.high."""
        if cgroups != self._released:
            self._released = frozenset(cgroups)
            self._stale.update(self._entries)

    def on_runtime_class(self, name: str, old: str | None, handler: str | None) -> None:
        # Pods outlive their RuntimeClass, so a deleted one is remembered.
        if handler is not None and handler != self._handlers.get(name):
            self._handlers[name] = handler
            for uid in list(self._entries):
                self._edit(uid)

    def synchronize(self, sandboxes: Iterable[Sandbox], containers: Iterable[Container]) -> None:
        self._vouched_for.clear()
        for uid, entry in list(self._entries.items()):
            entry.sandboxes.clear()
            entry.containers.clear()
            self._edit(uid)
        owners = {sandbox.id: sandbox.uid for sandbox in sandboxes if self.add_sandbox(sandbox)}
        for container in containers:
            if container.sandbox_id in owners:
                self.set_container(owners[container.sandbox_id], container)

    def add_sandbox(self, sandbox: Sandbox) -> bool:
        """Return False for a sandbox outside the kubelet's cgroups, which is none of our business."""
        if sandbox.uid in self._entries and sandbox.id in self._entries[sandbox.uid].sandboxes:
            return True
        tier = self._layout.tier_of(sandbox.uid, sandbox.cgroup_parent)
        if tier is None:
            return False
        facts = sandbox_facts(
            namespace=sandbox.namespace,
            name=sandbox.name,
            uid=sandbox.uid,
            labels=sandbox.labels,
            annotations=sandbox.annotations,
            tier=tier,
        )
        self._edit(sandbox.uid).sandboxes[sandbox.id] = _Sandbox(facts, sandbox.handler)
        return True

    def remove_sandbox(self, sandbox: Sandbox) -> None:
        entry = self._edit(sandbox.uid)
        entry.sandboxes.pop(sandbox.id, None)
        for container in list(entry.containers.values()):
            if container.sandbox_id == sandbox.id:
                entry.containers[container.id] = replace(container, stopped=True)

    def set_container(self, uid: str, container: Container) -> None:
        self._edit(uid).containers[container.id] = container

    def mark_running(self, uid: str, container: Container) -> None:
        known = self._edit(uid).containers.get(container.id, container)
        self.set_container(uid, replace(known, running=True))

    def remove_container(self, uid: str, container_id: str) -> None:
        self._edit(uid).containers.pop(container_id, None)

    def note_resources(self, uid: str, container_id: str, resources: Resources) -> None:
        if known := self._edit(uid).containers.get(container_id):
            self.set_container(uid, replace(known, resources={**known.resources, **resources}))

    def forget_vanished(self, exists: Callable[[str], bool]) -> None:
        """Drop pods that only the runtime knew, and whose end we did not hear of."""
        for pod in self.pods():
            entry = self._entries[pod.facts.uid]
            if (entry.api is None or entry.deleted) and not exists(pod.cgroup):
                self._edit(pod.facts.uid).sandboxes.clear()

    def unheard(self, exists: Callable[[str], bool]) -> set[str]:
        """Return running containers that the runtime has not told of. A pod's status lags, so the cgroup decides."""
        containers = (each for pod in self.pods() for each in pod.containers)
        return {each.id for each in containers if each.resources is None and exists(each.cgroup)}

    def stopping(self) -> list[str]:
        """Return the cgroups of containers that the kubelet is stopping. Some may have ended already."""
        return [
            container.cgroup
            for pod in self.pods()
            if (entry := self._entries[pod.facts.uid]).api and (entry.deleted or entry.api.stopping)
            for container in pod.containers
        ]

    def static_pods(self) -> dict[str, str]:
        pods = (pod.facts for pod in self.pods())
        return {each.uid: each.key for each in pods if each.from_spec and not self._entries[each.uid].api}

    def _edit(self, uid: str) -> _Entry:
        self._stale.add(uid)
        self._on_change()
        return self._entries.setdefault(uid, _Entry())

    def _containers(self, pod: str, entry: _Entry, running: Mapping[str, str]) -> Iterable[PodContainer]:
        for each in entry.containers.values():
            if not each.stopped and (cgroup := self._layout.container_from_runtime(pod, each.cgroups_path)):
                yield PodContainer(
                    id=each.id, name=each.name, cgroup=cgroup, running=each.running, resources=each.resources
                )
        for name, address in running.items():
            runtime, _, container_id = address.partition("://")
            cgroup = self._layout.container_from_status(pod, runtime, container_id)
            if cgroup and container_id not in entry.containers:
                yield PodContainer(id=container_id, name=name, cgroup=cgroup, running=True, resources=None)
