"""The user's own kubeconfig files, which may name other files and programs."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from cotenant.api.errors import InvalidField
from cotenant.api.kubeconfig import Access, Context, named_entries, parse_kubeconfig, select_context
from cotenant.api.objects import Object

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

    def load() -> Access:
        access = _with_files(context)
        return _with_plugin(access, present, name) if has_plugin else access

    return load(), load if has_plugin or any(map(context.user.get, _PATH_FIELDS)) else None


def _merge(paths: Sequence[Path]) -> Object:
    """Merge as kubectl does: the first file to set a thing wins, and a path is relative to its file."""
    merged: Object = {"clusters": [], "users": [], "contexts": []}
    for path in paths:
        source = str(path)
        document = parse_kubeconfig(
            _read(path, source, "kubeconfig"), source=source, max_bytes=MAX_FILE_BYTES
        )
        for kind in ("cluster", "user", "context"):
            for name, entry in named_entries(document, kind, source=source).items():
                files = {key: str(path.parent / str(entry[key])) for key in _PATH_FIELDS if entry.get(key)}
                merged[f"{kind}s"].append({"name": name, kind: entry | files})
        merged["current-context"] = merged.get("current-context") or document.get("current-context")
    return merged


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


def _with_plugin(access: Access, paths: Sequence[Path], name: str | None) -> Access:
    # Imported only here, because it nearly doubles the memory of a process.
    from kubernetes import client, config

    load_kube_config: Callable[..., None] = config.load_kube_config
    loaded: Any = client.Configuration()
    # kubectl passes over an empty file, and this library does not.
    files = [str(path) for path in paths if _read(path, access.source, "kubeconfig").strip()]
    try:
        load_kube_config(os.pathsep.join(files), name, client_configuration=loaded)
    except Exception as error:  # They have no common class, and their texts can quote a credential.
        cause = f"its plugin could not be used ({type(error).__name__})"
        raise access.invalid("user", cause, "log in, and check that kubectl works") from None
    if header := next(iter(loaded.api_key.values()), None):
        return access.with_(token=header.removeprefix("Bearer "))
    if loaded.cert_file:
        certificate, key = Path(loaded.cert_file).read_bytes(), Path(loaded.key_file).read_bytes()
        return access.with_(certificate=certificate, key=key)
    raise access.invalid("user", "its plugin gave no credentials", "log in, and check that kubectl works")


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
