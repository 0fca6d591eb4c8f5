"""The profiles in force, and what they need to know of the cluster."""

import asyncio
import dataclasses
import functools
import logging
import random

from cotenant.api.errors import quoted
from cotenant.api.objects import Object, labels_of
from cotenant.kube.client import Client
from cotenant.kube.errors import ApiError
from cotenant.kube.informer import Informer, JsonDecoder
from cotenant.kube.resources import COLOCATION_PROFILES, NAMESPACES, PRIORITY_CLASSES
from cotenant.policy.admission.pods import Prepared
from cotenant.policy.admission.profiles import Profile, apply_profiles, drawn, read_profile, selecting_pod
from cotenant.webhook import lanes
from cotenant.webhook.lookup import Lookup

log = logging.getLogger(__name__)


class Profiles:
    def __init__(self, client: Client) -> None:
        self._profiles = Informer(client, COLOCATION_PROFILES, JsonDecoder(read_profile))
        self._namespaces = Lookup(client, NAMESPACES, JsonDecoder(labels_of, metadata_only=True))
        self._priority_classes: Lookup[Object] = Lookup(client, PRIORITY_CLASSES, JsonDecoder(dict))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for part in (self._profiles, self._namespaces, self._priority_classes):
                tasks.create_task(part.run())

    def problem(self) -> str | None:
        """Only the first list is waited for. A missing CRD must not keep Batch pods from being served."""
        return None if self._profiles.error else self._profiles.problem()

    async def apply(self, pod: Object, namespace: str) -> Prepared:
        """Raise InvalidField if a profile is at fault. What we cannot read makes no profile match."""
        if not self._profiles.synced:
            return _unapplied(pod, f"the profiles could not be read: {self._profiles.problem()}")
        try:
            offered = await self._selecting_namespace(list(self._profiles.records()), namespace)
            profiles = drawn(selecting_pod(offered, pod), lambda: random.randrange(100))
            names = {name for profile in profiles for name in profile.priority_class_names}
            classes = {name: found for name in names if (found := await self._priority_classes.find(name))}
        except ApiError as error:
            return _unapplied(
                pod, f"Namespace {quoted(namespace)} or a PriorityClass could not be read: {error}"
            )
        work = functools.partial(apply_profiles, pod, profiles, classes, of_namespace=offered)
        prepared = await lanes.for_pod(work, pod, [each.spec for each in profiles])
        if deafness := self._profiles.deafness():
            warning = f"the profiles in use may be out of date, because {deafness}"
            return dataclasses.replace(prepared, warnings=(*prepared.warnings, warning))
        return prepared

    async def _selecting_namespace(self, profiles: list[Profile], namespace: str) -> list[Profile]:
        if not any(each.namespaces and each.namespaces.requirements for each in profiles):
            return profiles
        labels = await self._namespaces.find(namespace) or {}
        return [each for each in profiles if each.namespaces and each.namespaces.matches(labels)]


def _unapplied(pod: Object, cause: str) -> Prepared:
    log.warning("profiles were not applied", extra={"error": cause})
    return Prepared(pod, (f"no ClusterColocationProfile is applied, because {cause}",))
