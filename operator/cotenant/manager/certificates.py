"""Keeps a valid certificate in the webhook's Secret, and its authority in the registrations.

The Secret records how far a rotation has come, so another leader carries on from there. Only the waits
are kept in memory: starting one again is always safe.
"""

import asyncio
import logging
import time
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cotenant.api.objects import Object, annotations_of, labels_of
from cotenant.kube.client import Client
from cotenant.kube.errors import ApiError, Conflict, NotFound
from cotenant.kube.informer import Informer, JsonDecoder
from cotenant.kube.resources import MUTATING_WEBHOOKS, SECRETS, VALIDATING_WEBHOOKS, Resource
from cotenant.kube.waiting import wait_for_news
from cotenant.policy import certificates
from cotenant.policy.certificates import AUTHORITIES, CERTIFICATE, KEY, STAGED_CERTIFICATE, STAGED_KEY

FIELD_MANAGER = "cotenant-certificates"
RETRY_SECONDS = 2.0
# However fast someone else undoes our writes, we answer no faster than this.
PAUSE_SECONDS = 0.1

_REGISTRATIONS = (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Timing:
    lifetime: timedelta = timedelta(days=365)
    settle_seconds: float = 10  # For every API server to load a new bundle.
    retire_seconds: float = 600  # For every replica to load a new certificate, also over a broken watch.
    recheck_seconds: float = 60


async def keep_certificates(
    client: Client,
    *,
    namespace: str,
    secret_name: str,
    registration_name: str,
    hosts: Sequence[str],
    timing: Timing | None = None,
) -> None:
    """Run until cancelled. Every failure is logged and retried."""
    keeper = _Keeper(client, namespace, secret_name, registration_name, hosts, timing or Timing())
    changed = asyncio.Event()
    watched = [(SECRETS, secret_name), *((resource, registration_name) for resource in _REGISTRATIONS)]
    async with asyncio.TaskGroup() as tasks:
        for resource, name in watched:
            # A watch only wakes us. Each pass reads afresh, so it never acts on less than its own writes.
            decoder = JsonDecoder(lambda _: True, metadata_only=True)
            selector = f"metadata.name={name}"
            informer = Informer(client, resource, decoder, namespace=namespace, field_selector=selector)
            informer.add_handler(lambda *_: changed.set())
            tasks.create_task(informer.run())
        while True:
            changed.clear()
            seconds = await keeper.try_pass()
            await asyncio.sleep(PAUSE_SECONDS)
            await wait_for_news(changed, seconds)


@dataclass
class _Keeper:
    client: Client
    namespace: str
    secret_name: str
    registration_name: str
    hosts: Sequence[str]
    timing: Timing
    _last_seen: object = None
    _unchanged_since: float = 0.0

    async def try_pass(self) -> float:
        """Return the seconds until the next pass is due."""
        try:
            return await self._pass()
        except Conflict:
            return 0
        except ApiError as error:
            log.warning("certificates could not be kept", extra={"error": str(error)})
        except Exception:
            log.exception("certificates could not be kept")
        return RETRY_SECONDS

    async def _pass(self) -> float:
        secret = await self._get(SECRETS, self.secret_name)
        registrations = {
            resource: found
            for resource in _REGISTRATIONS
            if (found := await self._get(resource, self.registration_name))
        }
        data = _data_of(secret)
        bundles = [bundle for registration in registrations.values() for bundle in _bundles_of(registration)]
        unchanged_seconds = self._unchanged_seconds((data, bundles))
        now = datetime.now(UTC)

        def renewal_cause(certificate: str, key: str) -> str | None:
            parts = (data.get(name, b"") for name in (certificate, key, AUTHORITIES))
            return certificates.renewal_cause(*parts, hosts=self.hosts, now=now)

        cause = renewal_cause(CERTIFICATE, KEY)
        if cause and renewal_cause(STAGED_CERTIFICATE, STAGED_KEY):
            issued = certificates.issue(self.hosts, now=now, lifetime=self.timing.lifetime)
            await self._write(secret, certificates.with_staged(data, issued), list(registrations.values()))
            log.info("certificate staged", extra={"cause": cause})
            return 0

        retire = cause is None and unchanged_seconds >= self.timing.retire_seconds
        published = [await self._publish(*each, data[AUTHORITIES], retire) for each in registrations.items()]
        if any(published):
            return 0

        if cause is None:
            if data != (tidied := certificates.without_staged(data)):
                await self._write(secret, tidied)
            return self.timing.recheck_seconds
        remaining = self.timing.settle_seconds - unchanged_seconds
        if remaining > 0 and certificates.trusts_another(bundles, data[STAGED_CERTIFICATE], now=now):
            return remaining
        await self._write(secret, certificates.with_promoted(data))
        log.info("certificate put to use")
        return 0

    def _unchanged_seconds(self, seen: object) -> float:
        if seen != self._last_seen:
            self._last_seen, self._unchanged_since = seen, time.monotonic()
        return time.monotonic() - self._unchanged_since

    async def _get(self, resource: Resource, name: str) -> Object | None:
        try:
            return await self.client.get(resource, name, namespace=self.namespace)
        except NotFound:
            return None

    async def _write(
        self, secret: Object | None, data: certificates.SecretData, registrations: Sequence[Object] = ()
    ) -> None:
        encoded = {name: b64encode(value).decode() for name, value in data.items()}
        if secret is None:
            metadata = {
                "name": self.secret_name,
                "namespace": self.namespace,
                **_release_marks(registrations),
            }
            await self.client.create(
                SECRETS, {"metadata": metadata, "data": encoded}, field_manager=FIELD_MANAGER
            )
            return
        patch = {
            "metadata": {"resourceVersion": secret["metadata"]["resourceVersion"]},
            "data": dict.fromkeys(secret.get("data") or ()) | encoded,
        }
        await self.client.patch(
            SECRETS, self.secret_name, patch, namespace=self.namespace, field_manager=FIELD_MANAGER
        )

    async def _publish(self, resource: Resource, registration: Object, needed: bytes, retire: bool) -> bool:
        """Return whether anything had to be written. An apply would co-own the entries, so this patches."""
        patch = [
            {
                "op": "add",
                "path": f"/webhooks/{index}/clientConfig/caBundle",
                "value": b64encode(wanted).decode(),
            }
            for index, bundle in enumerate(_bundles_of(registration))
            if (wanted := certificates.wanted_bundle(bundle, needed, retire_others=retire)) != bundle
        ]
        if not patch:
            return False
        version = registration["metadata"]["resourceVersion"]
        patch.append({"op": "replace", "path": "/metadata/resourceVersion", "value": version})
        await self.client.patch(
            resource, self.registration_name, patch, kind="json", field_manager=FIELD_MANAGER
        )
        log.info("authorities published", extra={"kind": resource.kind})
        return True


def _data_of(secret: Object | None) -> dict[str, bytes]:
    return {name: b64decode(value or "") for name, value in ((secret or {}).get("data") or {}).items()}


def _bundles_of(registration: Object) -> list[bytes]:
    return [
        b64decode(entry["clientConfig"].get("caBundle", "")) for entry in registration.get("webhooks") or ()
    ]


def _release_marks(registrations: Sequence[Object]) -> Object:
    """Mark a Secret that we had to create as part of the Helm release, so that it goes with the release."""
    source = registrations[0] if registrations else {}
    marks = {key: value for key, value in annotations_of(source).items() if key.startswith("meta.helm.sh/")}
    return {"labels": dict(labels_of(source)), "annotations": marks}
