"""Which kubeconfigs a member may bring. Whoever writes one must not gain our files or run our programs."""

import base64

from cotenant.api.errors import InvalidField, quoted
from cotenant.api.objects import Object
from cotenant.api.parsing.kubeconfig import Access, parse_kubeconfig, select_context

MAX_KUBECONFIG_BYTES = 256 << 10

_RUNS = "would run a program in the fleet process"
_READS = "would read a file of the fleet process"
_USE_TOKEN = "use a service account's token in `token`"
_REFUSED = {
    "exec": (_RUNS, _USE_TOKEN),
    "auth-provider": (_RUNS, _USE_TOKEN),
    "tokenFile": (_READS, "put the token itself in `token`"),
    **{
        name: (_READS, f"use {name}-data, as `kubectl config view --minify --flatten` prints it")
        for name in ("certificate-authority", "client-certificate", "client-key")
    },
    **dict.fromkeys(
        ("as", "as-uid", "as-groups", "as-user-extra", "username", "password"),
        ("is not supported", _USE_TOKEN),
    ),
}


def member_access(secret: Object, key: str) -> Access:
    """Return the access that the kubeconfig under `key` gives, or raise `InvalidField`."""
    name = f"Secret {secret['metadata']['namespace']}/{secret['metadata']['name']}"
    data = secret.get("data") or {}
    if key not in data:
        raise InvalidField(
            obj=name,
            field=f"data.{key}",
            cause=f"is missing (its keys: {quoted(sorted(data))})",
            remedy="put the kubeconfig there, or correct spec.kubeconfigSecretRef.key",
        )
    document = parse_kubeconfig(base64.b64decode(data[key]), source=name, max_bytes=MAX_KUBECONFIG_BYTES)
    context = select_context(document, None, source=name)
    for field, (cause, remedy) in _REFUSED.items():
        if any(entry.get(field) not in (None, "") for entry in (context.user, context.cluster)):
            raise context.invalid(field, cause, remedy)
    return context.access()
