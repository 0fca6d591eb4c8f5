"""Keeps the webhook entry for profiles in the chart's registration, for one term as leader."""

import asyncio
import logging

from cotenant.kube.client import Client
from cotenant.kube.errors import NotFound
from cotenant.kube.events import Events
from cotenant.kube.informer import Informer, JsonDecoder
from cotenant.kube.queue import WorkQueue
from cotenant.kube.resources import COLOCATION_PROFILES, MUTATING_WEBHOOKS
from cotenant.policy.admission.profile_entry import entry_patch
from cotenant.policy.admission.profiles import Profile, read_profile

FIELD_MANAGER = "cotenant-profiles"
PAUSE_SECONDS = 0.2  # However fast someone else undoes our writes, we answer no faster than this.

log = logging.getLogger(__name__)


class ProfileEntryController:
    def __init__(self, client: Client, registration: str) -> None:
        self._client, self._name = client, registration
        self._events = Events(client, FIELD_MANAGER, look_first=True)
        self._passes = WorkQueue("profiles", self._reconcile, workers=1)
        self._profiles = Informer(client, COLOCATION_PROFILES, JsonDecoder(read_profile))
        self._profiles.add_handler(self._profile_event)
        # This watch only wakes us. Each pass reads afresh, so it never acts on less than its own writes.
        self._registration = Informer(
            client,
            MUTATING_WEBHOOKS,
            JsonDecoder(lambda _: True, metadata_only=True),
            field_selector=f"metadata.name={registration}",
        )
        self._registration.add_handler(lambda *_: self._passes.add(registration))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for part in (self._events, self._profiles, self._registration):
                tasks.create_task(part.run())
            await self._profiles.wait_synced()
            await self._passes.run()

    def problem(self) -> str | None:
        return self._profiles.deafness() or self._registration.deafness()

    def _profile_event(self, name: str, _old: Profile | None, new: Profile | None) -> None:
        self._passes.add(self._name)
        if new:
            about = {"apiVersion": COLOCATION_PROFILES.api_version, "kind": COLOCATION_PROFILES.kind}
            for mistake in new.mistakes:
                self._events.warn(about | {"name": name, "uid": new.uid}, mistake.reason, str(mistake))

    async def _reconcile(self, name: str) -> None:
        try:
            registration = await self._client.get(MUTATING_WEBHOOKS, name)
        except NotFound:
            return
        profiles = [profile for _, profile in self._profiles.items()]
        if patch := entry_patch(registration.get("webhooks") or (), profiles):
            version = registration["metadata"]["resourceVersion"]
            patch.append({"op": "replace", "path": "/metadata/resourceVersion", "value": version})
            await self._client.patch(MUTATING_WEBHOOKS, name, patch, kind="json", field_manager=FIELD_MANAGER)
            log.info("webhook entry for profiles written", extra={"profiles": len(profiles)})
            await asyncio.sleep(PAUSE_SECONDS)
