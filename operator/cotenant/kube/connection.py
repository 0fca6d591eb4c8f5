"""Where an API server is, and how to prove who we are to it."""

import asyncio
import functools
import os
import ssl
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from cotenant.api.parsing.kubeconfig import Access
from cotenant.api.proxy_environment import proxy_from_environment

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
RENEW_SECONDS = 60  # The kubelet rotates a projected token at least two minutes before it expires.
EXPIRY_MARGIN_SECONDS = 10


@dataclass(frozen=True)
class Credentials:
    tls: ssl.SSLContext
    token: str = field(default="", repr=False)


class Connection:
    """An API server's address and our credentials. `renew` fetches those that can expire.

    `proxy` is the kubeconfig's `proxy-url`, or else what the environment names for this server.
    Any thread's event loop may use a connection.
    """

    def __init__(self, access: Access, renew: Callable[[], Access] | None = None) -> None:
        self.access = access
        self.proxy = access.proxy_url or proxy_from_environment(access.server, os.environ) or None
        self._credentials = Credentials(_tls_context(access), access.token)
        self._renew = renew
        self._renewal: Future[None] | None = None
        self._renewed_at = time.monotonic()

    @property
    def server(self) -> str:
        return self.access.server

    async def credentials(self, *, rejected: bool = False) -> Credentials:
        """Return the credentials to send. `rejected` says that the server has refused the last ones."""
        renewal = self._renewal
        if renewal and not renewal.done():
            # One login serves all callers, and holds up none whose credentials are still good.
            if rejected or self._ends_within(0):
                await asyncio.shield(asyncio.wrap_future(renewal))
        elif self._renew and self._is_due(rejected):
            self._renewal = renewal = Future()
            # In a pool it could queue behind other work, and a login that hangs would hold up the exit.
            threading.Thread(
                target=self._take, args=(self._renew, renewal), name="login", daemon=True
            ).start()
            await asyncio.shield(asyncio.wrap_future(renewal))
        return self._credentials

    def _take(self, renew: Callable[[], Access], outcome: Future[None]) -> None:
        try:
            access = renew()
            # A new TLS context would also mean new sockets.
            tls = self._credentials.tls if access.tls == self.access.tls else _tls_context(access)
            self.access, self._credentials = access, Credentials(tls, access.token)
        except Exception as error:
            self._renewed_at = time.monotonic()
            outcome.set_exception(error)
        else:
            self._renewed_at = time.monotonic()
            outcome.set_result(None)

    def _ends_within(self, seconds: float) -> bool:
        return self.access.expires_at is not None and time.time() + seconds > self.access.expires_at

    def _is_due(self, rejected: bool) -> bool:
        age = time.monotonic() - self._renewed_at
        if rejected or self._ends_within(EXPIRY_MARGIN_SECONDS):
            return age > 1
        return self.access.expires_at is None and age > RENEW_SECONDS


def load_connection(
    kubeconfig: Path | None = None, context: str | None = None, *, prefer_home: bool = False
) -> Connection:
    """Use `kubeconfig`, or else `$KUBECONFIG`, the pod's service account or `~/.kube/config`.

    With `prefer_home`, a current context in `~/.kube/config` wins over the account, as it does in kubectl.
    Raises `InvalidField` when none of them gives a usable connection.
    """
    listed = [Path(path) for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]
    home = Path(os.path.expanduser("~/.kube/config"))  # A pod's user may have no home, which pathlib refuses.
    in_pod = not (kubeconfig or listed or context) and "KUBERNETES_SERVICE_HOST" in os.environ
    if in_pod and not prefer_home:
        return Connection(_service_account(), _service_account)
    from cotenant.kube.kubeconfig_files import access_from_files, has_current_context

    if in_pod and not has_current_context(home):
        return Connection(_service_account(), _service_account)
    return Connection(*access_from_files([kubeconfig] if kubeconfig else listed or [home], context))


def _service_account() -> Access:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    access = Access(
        source="the pod's service account",
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
    )
    try:
        token, authority = (SERVICE_ACCOUNT / "token").read_text(), (SERVICE_ACCOUNT / "ca.crt").read_bytes()
    except OSError as error:
        raise access.invalid(
            str(error.filename), str(error.strerror), "set automountServiceAccountToken, or pass --kubeconfig"
        ) from None
    return access.with_(token=token.strip(), authority=authority)


def _tls_context(access: Access) -> ssl.SSLContext:
    if not (access.authority or access.certificate or access.insecure):
        return _public_tls_context()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if access.insecure:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    elif not access.authority:
        tls.load_default_certs()
    else:
        # As in kubectl, an intermediate certificate may be the one that is trusted.
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        try:
            tls.load_verify_locations(cadata=access.authority.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise access.invalid(
                "certificate-authority-data", "holds no PEM certificate", "put the cluster's CA there"
            ) from None
    if access.certificate:
        try:
            with private_file(access.certificate + b"\n" + access.key) as path:
                # Without a password, OpenSSL would wait at the terminal for an encrypted key's.
                tls.load_cert_chain(path, password=lambda: b"")
        except ssl.SSLError:
            raise access.invalid(
                "client-certificate-data",
                "is not a PEM certificate that matches client-key-data",
                "give both, with the key unencrypted",
            ) from None
    return tls


@functools.cache
def _public_tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()


@contextmanager
def private_file(content: bytes) -> Iterator[str]:
    """`ssl` reads keys from files only. On Linux this one never touches a disk, and needs none."""
    if hasattr(os, "memfd_create"):
        with open(os.memfd_create("key"), "wb", buffering=0) as memory:
            memory.write(content)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(content)
            yield file.name
