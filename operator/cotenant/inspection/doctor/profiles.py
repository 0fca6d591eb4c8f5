"""The checks of ClusterColocationProfiles."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from cotenant.api.conditions import find_condition
from cotenant.api.errors import quoted
from cotenant.api.objects import Object
from cotenant.inspection.doctor.problem import Problem
from cotenant.policy.admission.profiles import Profile
from cotenant.policy.measurements import parse_time

DEFAULT_SCHEDULER = "default-scheduler"
_PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class SchedulerSigns:
    """Kubernetes has no list of schedulers, so one is known only by its traces."""

    holds_lease: bool
    pods: Sequence[Object]  # Some of those that name it.

    def is_absent(self, now: float) -> bool:
        if self.holds_lease:
            return False
        waiting = [pod for pod in self.pods if not _was_looked_at(pod)]
        ignored = (
            now - parse_time(pod["metadata"]["creationTimestamp"]) > _PATIENCE_SECONDS for pod in waiting
        )
        return len(waiting) == len(self.pods) or any(ignored)


def scheduler_of(profile: Profile) -> str:
    patched = profile.spec.get("patch", {}).get("spec")
    name = patched.get("schedulerName") if isinstance(patched, dict) else None
    return str(name or profile.spec.get("schedulerName") or DEFAULT_SCHEDULER)


def profile_problems(
    profile: Profile,
    schedulers: Mapping[str, SchedulerSigns],
    priority_classes: Collection[str] | None,
    now: float,
) -> Iterator[Problem]:
    for mistake in profile.mistakes:
        message = f"{profile.name}: {mistake.field}: {mistake.cause}"
        yield Problem(reason="InvalidProfile", message=message, remedy=mistake.remedy)
    if (scheduler := scheduler_of(profile)) in schedulers and schedulers[scheduler].is_absent(now):
        yield Problem(
            reason="SchedulerAbsent",
            message=f"{profile.name} sends pods to the scheduler {quoted(scheduler)}, which holds no Lease "
            "and is not seen to place pods, so they stay Pending",
            remedy="remove schedulerName, since the default scheduler places Batch pods, or install that scheduler",
        )
    for name in profile.priority_class_names:
        if priority_classes is not None and name not in priority_classes:
            yield Problem(
                reason="PriorityClassAbsent",
                message=f"{profile.name} names the PriorityClass {quoted(name)}, which does not exist",
                remedy="create it, or name koord-batch",
            )


def _was_looked_at(pod: Object) -> bool:
    return bool(pod["spec"].get("nodeName") or find_condition(pod.get("status") or {}, "PodScheduled"))
