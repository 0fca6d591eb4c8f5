"""A kubeconfig's `auth-provider` entry, such as `oidc`, which the `kubernetes` client knows how to refresh."""

from collections.abc import Callable
from typing import Any

from cotenant.api.parsing.kubeconfig import Access, Context


def with_provider_token(access: Access, context: Context, *, on_refresh: Callable[[], None]) -> Access:
    """A refresh changes `context.user` in place, and calls `on_refresh`."""
    # Imported only here, because it nearly doubles the memory of a process.
    from kubernetes import client
    from kubernetes.config import kube_config

    # The library merges files in a way of its own, so it is shown this one user and no file.
    alone = {
        "current-context": "only",
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": {"server": access.server}}],
        "users": [{"name": "only", "user": {"auth-provider": context.user["auth-provider"]}}],
    }
    loader: Any = kube_config.KubeConfigLoader
    loaded: Any = client.Configuration()
    remedy = "log in, and check that kubectl works"
    try:
        loader(alone, config_persister=on_refresh).load_and_set(loaded)
    except Exception as error:  # They have no common class, and their texts can quote a credential.
        raise access.invalid(
            "user", f"its plugin could not be used ({type(error).__name__})", remedy
        ) from None
    if not (header := next(iter(loaded.api_key.values()), None)):
        raise access.invalid("user", "its plugin gave no credentials", remedy)
    return access.with_(token=context.checked_token("auth-provider", header.removeprefix("Bearer ")))
