"""What each node lends now."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from cotenant.api import keys
from cotenant.api.amount import whole
from cotenant.api.objects import Object, annotations_of, labels_of
from cotenant.inspection.snapshot import Reports, Snapshot
from cotenant.policy.capacity import why_withheld
from cotenant.policy.config import KeyConfig
from cotenant.policy.config_keys import COLOCATION
from cotenant.policy.lending_settings import LendingSettings, lending_settings
from cotenant.policy.measurements import Measurements, read_measurements
from cotenant.policy.qos import Priority


@dataclass
class Lending:
    withheld: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # Nodes by reason.
    used: Counter[str] = field(default_factory=Counter)  # By batch resource, on nodes with a fresh report.


def offered(node: Object) -> dict[str, int]:
    allocatable = node["status"].get("allocatable") or {}
    return {name: whole(allocatable[name]) for name in keys.LENT_RESOURCES if name in allocatable}


def settings_of(config: Mapping[str, KeyConfig], node: Object) -> LendingSettings:
    return lending_settings(
        config.get(COLOCATION.name) or KeyConfig(document={}, cluster={}, entries=()),
        node=node["metadata"]["name"],
        labels=labels_of(node),
        annotations=annotations_of(node),
    )


def measured_in(report: Object) -> Measurements | None:
    """Like the manager, take a report that cannot be read for none."""
    try:
        return read_measurements(report["status"])
    except ValueError:
        return None


def lending_of(snapshot: Snapshot, reports: Reports) -> Lending:
    lending = Lending()
    if snapshot.config is None or COLOCATION.name not in snapshot.config.keys:
        return lending
    for name, node in (snapshot.nodes or {}).items():
        report = reports.get(name)
        measured = measured_in(report)
        if reason := why_withheld(settings_of(snapshot.config.keys, node), measured, snapshot.time):
            lending.withheld[reason.value].append(name)
        elif measured:
            for use, listed in zip(measured.pods, report["status"].get("podsMetric") or (), strict=True):
                if listed.get("priority") == Priority.BATCH:
                    lending.used.update({keys.BATCH_CPU: use.cpu, keys.BATCH_MEMORY: use.memory})
    return lending
