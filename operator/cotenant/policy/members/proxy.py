"""Which proxy `join` stores for the hub's way to a member."""

from dataclasses import dataclass

from cotenant.policy.members.identity import without_password

_FLAG = "--member-proxy-url"


@dataclass(frozen=True)
class Proxy:
    url: str = ""
    copied: bool = False  # From the administrator's kubeconfig, and so to follow it at the next join.


def choose_proxy(*, asked: str | None, stored: Proxy, admins: str) -> tuple[Proxy, str | None]:
    """Return the proxy, and what the administrator should know of the choice."""
    if asked is not None:
        return Proxy(asked), None
    if not admins or admins == stored.url:
        return stored, None
    if stored.url and not stored.copied:
        kept = f"the Secret keeps its own proxy, {without_password(stored.url)}, and not your kubeconfig's"
        return stored, f"{kept}; change it with {_FLAG}"
    shown = without_password(admins)
    password = "" if shown == admins else ", with its password"
    told = f"the hub will use your kubeconfig's proxy, {shown}{password}; change that with {_FLAG}"
    return Proxy(admins, copied=True), told
