"""The user's own kubeconfig files, which may name other files and programs."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import yaml

from cotenant.api.errors import InvalidField, quoted
from cotenant.api.objects import Object
from cotenant.api.parsing.kubeconfig import Access, Context, named_entries, parse_kubeconfig, select_context
from cotenant.kube.auth_provider import with_provider_token
from cotenant.kube.exec_plugin import with_exec_credentials

MAX_FILE_BYTES = 8 << 20

_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_UNSUPPORTED_FIELDS = ("as", "as-uid", "as-groups", "as-user-extra", "username", "password")


def access_from_files(paths: Sequence[Path], name: str | None) -> tuple[Access, Callable[[], Access] | None]:
    """Return the access of a context and, if its credentials can change, a function that renews it."""
    source = os.pathsep.join(map(str, paths))
    present = [path for path in paths if os.path.exists(path)] or list(paths)
    context = select_context(_merge(present), name, source=source)
    for field in _UNSUPPORTED_FIELDS:
        if context.user.get(field):
            raise context.invalid(field, "is not supported", "use a user with a token, certificate or plugin")
    has_plugin = bool(context.user.get("exec") or context.user.get("auth-provider"))

    # The context is chosen once. A later `kubectl config use-context` must not bring another's credentials.
    def load() -> Access:
        access = _with_files(context)
        if context.user.get("auth-provider"):
            return with_provider_token(access, context, on_refresh=lambda: _store_provider(context, present))
        if context.user.get("exec") and not (access.token or access.certificate):
            return with_exec_credentials(access, context)
        return access

    return load(), load if has_plugin or any(map(context.user.get, _PATH_FIELDS)) else None


def has_current_context(path: Path) -> bool:
    return os.path.exists(path) and bool(_merge([path])["current-context"])


def _merge(paths: Sequence[Path]) -> Object:
    """Merge as kubectl does: the first file to set a thing wins, and a path is relative to its file."""
    merged: Object = {"clusters": [], "users": [], "contexts": []}
    for path in paths:
        document = _parse(path)
        for kind in ("cluster", "user", "context"):
            for name, entry in _unique_entries(document, kind, str(path)).items():
                merged[f"{kind}s"].append({"name": name, kind: _anchored(entry, path.absolute().parent)})
        merged["current-context"] = merged.get("current-context") or document.get("current-context")
    return merged


def _parse(path: Path) -> Object:
    source = str(path)
    document: Object = parse_kubeconfig(
        _read(path, source, "kubeconfig"), source=source, max_bytes=MAX_FILE_BYTES
    )
    return document


def _unique_entries(document: Object, kind: str, source: str) -> dict[str, Object]:
    """Two files pasted into one often share names, and a guess could pair a server with the other's user."""
    entries = named_entries(document, kind, source=source)
    for name, count in Counter(str(each.get("name")) for each in document.get(f"{kind}s") or ()).items():
        if count > 1:
            cause = f"has {count} entries named {quoted(name)}"
            raise InvalidField(obj=source, field=f"{kind}s", cause=cause, remedy="give each its own name")
    return entries


def _anchored(entry: Object, folder: Path) -> Object:
    anchored = entry | {key: str(folder / str(entry[key])) for key in _PATH_FIELDS if entry.get(key)}
    plugin = entry.get("exec")
    if isinstance(plugin, dict) and os.sep in str(plugin.get("command")):  # A bare name is looked up in PATH.
        anchored["exec"] = plugin | {"command": str(folder / str(plugin["command"]))}
    return anchored


def _with_files(context: Context) -> Access:
    def read(entry: Object, field: str) -> bytes:
        return _read(Path(entry[field]), context.source, field) if entry.get(field) else b""

    access = context.access()
    token = context.checked_token("tokenFile", read(context.user, "tokenFile").decode(errors="replace"))
    return access.with_(
        authority=access.authority or read(context.cluster, "certificate-authority"),
        certificate=access.certificate or read(context.user, "client-certificate"),
        key=access.key or read(context.user, "client-key"),
        token=token or access.token,
    )


def _store_provider(context: Context, paths: Sequence[Path]) -> None:
    """A refresh token may be good for one use, so kubectl needs its successor."""
    for path in paths:
        document = _parse(path)
        if user := named_entries(document, "user", source=str(path)).get(context.user_name):
            user["auth-provider"] = context.user["auth-provider"]
            path.write_text(yaml.safe_dump(document, sort_keys=False))
            return


def _read(path: Path, source: str, field: str) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        cause = f"{path} cannot be read ({error.strerror})"
    else:
        if len(content) <= MAX_FILE_BYTES:
            return content
        cause = f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB"
    remedy = "pass a working kubeconfig with --kubeconfig or in KUBECONFIG"
    raise InvalidField(obj=source, field=field, cause=cause, remedy=remedy)
