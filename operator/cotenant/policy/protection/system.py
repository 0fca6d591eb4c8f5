"""The kernel settings that a NodeSLO's systemStrategy asks for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cotenant.api import kernel_settings as kernel

FEATURES_FIELD = "schedFeatures"
MAX_FEATURES = 128

# By field: the setting, and its lowest and highest value.
_NUMBERS = {
    "minFreeKbytesFactor": (kernel.MIN_FREE_KBYTES, 10 << 10, 10 << 20),
    "watermarkScaleFactor": (kernel.WATERMARK_SCALE_FACTOR, 10, 400),
    "memcgReapBackGround": (kernel.REAP_BACKGROUND, 0, 1),
    "schedGroupIdentityEnabled": (kernel.GROUP_IDENTITY, 0, 1),
    "schedIdleSaverWmark": (kernel.IDLE_SAVER_WMARK, 0, 2**63 - 1),
}
_FEATURE = re.compile(r"(?!NO_)[A-Z][A-Z0-9_]{0,63}")

FIELDS = (*_NUMBERS, FEATURES_FIELD)


@dataclass(frozen=True, slots=True)
class SystemPlan:
    values: dict[str, str]
    """By setting."""
    skipped: dict[str, str]
    """By field: why."""


def plan_system(strategy: Mapping[str, Any], memory_bytes: int) -> SystemPlan:
    plan = SystemPlan({}, {})
    for field, (setting, lowest, highest) in _NUMBERS.items():
        if (value := strategy.get(field)) is None:
            continue
        if setting == kernel.MIN_FREE_KBYTES:
            value = memory_bytes // 1024 * value // 10000
        if lowest <= value <= highest:
            plan.values[setting] = str(value)
        else:
            plan.skipped[field] = f"{setting} would be {value}; keep it from {lowest} to {highest}."
    features = strategy.get(FEATURES_FIELD, {})
    if len(features) > MAX_FEATURES or not all(map(_FEATURE.fullmatch, features)):
        plan.skipped[FEATURES_FIELD] = (
            f"Name at most {MAX_FEATURES} features, in capitals and without NO_, such as TTWU_QUEUE."
        )
    else:
        plan.values.update({kernel.feature(name): str(int(on)) for name, on in features.items()})
    return plan


def field_of(setting: str) -> str:
    return next((field for field, (each, _, _) in _NUMBERS.items() if each == setting), FEATURES_FIELD)
