"""Keeps the runtime's own record of each container in step with its files.

The runtime, and systemd behind it, write what they hold whenever they like. A value that only the file
has would be lost then, and one that was undone only in the file would come back.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from cotenant.agent.enforcer import Target
from cotenant.agent.inventory import Pod
from cotenant.agent.targets import Planned
from cotenant.api import cgroup_files as files
from cotenant.api.journal import ContainerChanges, Record, RuntimeChange
from cotenant.linux.cgroups import Cgroups
from cotenant.linux.journal import Journal
from cotenant.nri import plugin
from cotenant.nri.model import Resources

# The runtime starts no container while it works through a batch.
BATCH_CONTAINERS = 16


@dataclass(frozen=True, slots=True, kw_only=True)
class Update:
    pod_uid: str
    container_id: str
    cgroup: str
    changes: Mapping[str, RuntimeChange]
    """What to have in the journal afterwards."""
    values: Resources


def for_runtime(target: Target, cgroup_version: int, held: Resources) -> dict[str, str]:
    names = files.LIMITS + files.UNIFIED if cgroup_version == 2 else files.LIMITS
    return {
        name: value
        for name, value in target.values.items()
        if name in names and target.applies(name, held.get(name, files.INITIAL[name]))
    }


def pending_updates(pods: Iterable[Planned], record: Record, cgroup_version: int) -> Iterator[Update]:
    for planned in pods:
        for container, target in planned.containers:
            if container.resources is None:
                continue
            told = record.runtime[container.id].files if container.id in record.runtime else {}
            held = {name: files.INITIAL[name] for name in files.LIMITS} | dict(container.resources)
            # Older runtimes do not show what they hold by file name, but the file did before we wrote it.
            in_files = record.files.get(container.cgroup, {})
            before = held | {
                name: change.original for name, change in in_files.items() if name in files.UNIFIED
            }
            changes = {}
            for name, value in for_runtime(target, cgroup_version, held).items():
                if name in told or held.get(name) != value:
                    original = told[name].original if name in told else before.get(name, files.INITIAL[name])
                    # Taking a limit from a container in a VM would shrink the VM under it.
                    original = value if planned.plan.kata_handler else target.originals.get(name, original)
                    changes[name] = RuntimeChange(original, value)
            values = {name: change.original for name, change in told.items() if name not in changes}
            values |= {
                name: str(change.value) for name, change in changes.items() if change != told.get(name)
            }
            if values:
                yield Update(
                    pod_uid=planned.pod.facts.uid,
                    container_id=container.id,
                    cgroup=container.cgroup,
                    changes=changes,
                    values=values,
                )


def forget_ended(journal: Journal, pods: Iterable[Pod], cgroups: Cgroups) -> None:
    unknown = journal.record.runtime.keys() - {container.id for pod in pods for container in pod.containers}
    if ended := [each for each in unknown if not cgroups.exists(journal.record.runtime[each].cgroup)]:
        with journal.edit() as record:
            for container_id in ended:
                del record.runtime[container_id]


def undoing_updates(record: Record) -> list[Update]:
    return [
        Update(pod_uid="", container_id=container_id, cgroup=told.cgroup, changes={}, values=values)
        for container_id, told in record.runtime.items()
        if (values := {name: c.original for name, c in told.files.items() if c.value != c.original})
    ]


async def deliver(socket: Path, journal: Journal, updates: Collection[Update]) -> None:
    """Raise one of plugin.CONNECTION_ERRORS, which leaves the updates pending."""
    at_departure = {}
    with journal.edit() as record:
        for update in updates:
            told = record.runtime.setdefault(update.container_id, ContainerChanges(update.cgroup)).files
            for name, value in update.values.items():
                known = update.changes.get(name) or told.get(name)
                told[name] = RuntimeChange(known.original if known else value, None)
            at_departure[update.container_id] = dict(told)
    await plugin.deliver(socket, {update.container_id: update.values for update in updates})
    with journal.edit() as record:
        for update in updates:
            now = record.runtime.pop(update.container_id, ContainerChanges(update.cgroup)).files
            if settled := _after_delivery(update, at_departure[update.container_id], now):
                record.runtime[update.container_id] = ContainerChanges(update.cgroup, settled)


def _after_delivery(
    update: Update, at_departure: Mapping[str, RuntimeChange], now: Mapping[str, RuntimeChange]
) -> dict[str, RuntimeChange]:
    """Keep what a kubelet's update brought meanwhile. Where both set a value, either may have come last."""
    return dict(update.changes) | {
        name: RuntimeChange(change.original, None) if name in update.values else change
        for name, change in now.items()
        if change != at_departure.get(name)
    }
