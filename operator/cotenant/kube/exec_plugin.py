"""A kubeconfig's `exec` entry: a program that prints an ExecCredential."""

import base64
import os
import subprocess
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from cotenant.api.errors import InvalidField, quoted, shortened
from cotenant.api.objects import Object
from cotenant.api.parsing.kubeconfig import Access, Context

UNATTENDED_SECONDS = 120  # At a terminal, a person may take any time to log in.
MAX_ANSWER_BYTES = 1 << 20
MAX_SHOWN_CHARS = 1000

_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
_LOG_IN = "log in, and check that kubectl works"


class _Variable(msgspec.Struct):
    name: str
    value: str = ""


class _Plugin(msgspec.Struct, rename="camel"):
    api_version: str
    command: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool | None = None
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] | None = None


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _Answer(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Status


def with_exec_credentials(access: Access, context: Context) -> Access:
    """Run the plugin of the context's user. What it prints on standard output never appears in an error."""
    try:
        plugin = msgspec.convert(context.user["exec"], _Plugin)
    except msgspec.ValidationError as error:
        raise context.invalid("exec", str(error), "write the entry as the plugin's manual shows it") from None
    printed = _run(plugin, access, context)
    if len(printed) > MAX_ANSWER_BYTES:
        raise _failure(context, plugin, f"printed more than {MAX_ANSWER_BYTES >> 20} MiB")
    try:
        answer = msgspec.json.decode(printed, type=_Answer)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise _failure(context, plugin, "printed no ExecCredential in JSON") from None
    if answer.api_version != plugin.api_version:
        cause = f"answered in {quoted(answer.api_version)}, not in {quoted(plugin.api_version)}"
        raise _failure(context, plugin, cause, "correct exec.apiVersion, or update the plugin")
    status = answer.status
    certificate, key = status.client_certificate_data or "", status.client_key_data or ""
    if bool(certificate) != bool(key) or not (status.token or certificate):
        raise _failure(context, plugin, "printed neither a token nor a certificate with its key")
    return access.with_(
        token=context.checked_token("the plugin's token", status.token or ""),
        certificate=certificate.encode(),
        key=key.encode(),
        expires_at=status.expiration_timestamp.timestamp() if status.expiration_timestamp else None,
    )


def _run(plugin: _Plugin, access: Access, context: Context) -> bytes:
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise _failure(context, plugin, "needs a terminal", "run the command at one")
    spec: Object = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(access, context)
    request = msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
    variables = {each.name: each.value for each in plugin.env or ()}
    attended = interactive or os.isatty(2)
    try:
        done = subprocess.run(
            [plugin.command, *(plugin.args or ())],
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": request.decode()},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            # A person must see its prompts. A log must stay one JSON object a line.
            stderr=None if attended else subprocess.PIPE,
            timeout=None if attended else UNATTENDED_SECONDS,
        )
    except OSError as error:
        remedy = _one_line(plugin.install_hint or "") or "install it, or correct exec.command"
        raise _failure(context, plugin, f"cannot be run ({error.strerror})", remedy) from None
    except ValueError:
        raise _failure(
            context, plugin, "cannot be given its arguments or variables", "correct exec.args and exec.env"
        ) from None
    except subprocess.TimeoutExpired as error:
        raise _failure(context, plugin, f"took over {UNATTENDED_SECONDS} s{_said(error.stderr)}") from None
    if done.returncode:
        raise _failure(context, plugin, f"exited with {done.returncode}{_said(done.stderr)}")
    return done.stdout


def _cluster_info(access: Access, context: Context) -> Object:
    extensions = context.cluster.get("extensions")
    settings: list[Any] = [
        each.get("extension")
        for each in (extensions if isinstance(extensions, list) else ())
        if isinstance(each, dict) and each.get("name") == _CLUSTER_EXTENSION
    ]
    info = {
        "server": access.server,
        "tls-server-name": access.tls_server_name,
        "insecure-skip-tls-verify": access.insecure,
        "certificate-authority-data": base64.b64encode(access.authority).decode(),
        "proxy-url": access.proxy_url,
        "config": settings[0] if settings else None,
    }
    return {name: value for name, value in info.items() if value}


def _said(complaint: bytes | None) -> str:
    text = _one_line((complaint or b"").decode(errors="replace"))
    return f" and said: {text}" if text else ""


def _one_line(text: str) -> str:
    return shortened(" ".join(text.split()), MAX_SHOWN_CHARS)


def _failure(context: Context, plugin: _Plugin, cause: str, remedy: str = _LOG_IN) -> InvalidField:
    name = quoted(os.path.basename(plugin.command))
    return context.invalid("user", f"its plugin gave no credentials: {name} {cause}", remedy)
