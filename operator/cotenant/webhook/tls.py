"""The certificate that new connections get. It follows the Secret while the listener stays open."""

import asyncio
import logging
import ssl
from base64 import b64decode

from prometheus_client import Gauge

from cotenant.api.objects import Object
from cotenant.kube.connection import private_file
from cotenant.policy.certificates import AUTHORITIES, CERTIFICATE, KEY, authorities_of, read_certificates

# When somebody replaces certificate and authority in one write, the registrations follow a moment later.
NEW_AUTHORITY_SECONDS = 3

EXPIRY = Gauge(
    "cotenant_webhook_certificate_expiry_timestamp_seconds", "When the certificate being served expires."
)

log = logging.getLogger(__name__)


class ServingCertificate:
    """Keeps the last good certificate when the Secret is deleted, emptied or damaged."""

    def __init__(self, secret_name: str) -> None:
        self._secret_name = secret_name
        self._current: ssl.SSLContext | None = None
        self._current_pem = b""
        self._known_authorities = b""
        self._pending: asyncio.TimerHandle | None = None
        self.listener_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # OpenSSL calls this in every handshake, also for a client that sends no name.
        self.listener_context.sni_callback = self._choose

    def problem(self) -> str | None:
        return None if self._current else f"Secret {self._secret_name} holds no usable certificate yet"

    def follow(self, secret: Object | None) -> None:
        data = (secret or {}).get("data") or {}
        chain, key, authorities = (
            b64decode(data.get(name) or "") for name in (CERTIFICATE, KEY, AUTHORITIES)
        )
        if self._pending:
            self._pending.cancel()
        if not chain or chain == self._current_pem:
            self._known_authorities = authorities or self._known_authorities
            return
        try:
            context = _context(chain, key)
        except OSError as error:
            log.warning(
                "certificate cannot be used", extra={"secret": self._secret_name, "error": str(error)}
            )
            return
        if self._current and not authorities_of(chain, self._known_authorities):
            loop = asyncio.get_running_loop()
            self._pending = loop.call_later(NEW_AUTHORITY_SECONDS, self._serve, context, chain, authorities)
        else:
            self._serve(context, chain, authorities)

    def _serve(self, context: ssl.SSLContext, chain: bytes, authorities: bytes) -> None:
        self._current, self._current_pem, self._known_authorities = context, chain, authorities
        for leaf in read_certificates(chain)[:1]:
            EXPIRY.set(leaf.not_valid_after_utc.timestamp())
            log.info("certificate loaded", extra={"expires": leaf.not_valid_after_utc.isoformat()})

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, _name: str | None, _: object) -> int | None:
        if self._current is None:
            return ssl.ALERT_DESCRIPTION_INTERNAL_ERROR
        connection.context = self._current
        return None


def _context(chain: bytes, key: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with private_file(chain + b"\n" + key) as path:
        # Without a password OpenSSL would stop to ask for one, should the key be encrypted.
        context.load_cert_chain(path, password=b"")
    return context
