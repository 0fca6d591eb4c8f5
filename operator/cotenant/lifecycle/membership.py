"""Joining a member to the hub, and undoing that. Both can be repeated, and so finish what was cut short."""

import asyncio
import base64
import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cotenant.api.errors import InvalidField, quoted
from cotenant.api.keys import CLUSTER_ID
from cotenant.api.objects import Object, annotations_of, labels_of
from cotenant.api.parsing.kubeconfig import Access, Context
from cotenant.api.wording import some
from cotenant.kube.client import Client
from cotenant.kube.errors import ApiError, NotFound
from cotenant.kube.resources import MEMBER_CLUSTERS, NAMESPACES, SECRETS
from cotenant.lifecycle import member_account
from cotenant.lifecycle.installation import find, require_home
from cotenant.policy.members.identity import twins, without_password
from cotenant.policy.members.kubeconfig import member_access
from cotenant.policy.members.overview import overview
from cotenant.policy.members.proxy import Proxy, choose_proxy

COPIED_PROXY = "cotenant.dev/copied-proxy"  # On a Secret: the proxy that `join` took from a kubeconfig.
POLL_SECONDS = 0.5
JOINED_TWICE = "this cluster is also joined as"


@dataclass
class Outcome:
    """The objects that were written or deleted at each end."""

    hub: list[str] = field(default_factory=list)
    member: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


async def list_members(hub: Client) -> list[Object]:
    try:
        return await hub.list(MEMBER_CLUSTERS)
    except NotFound:
        raise InvalidField(
            obj=f"the cluster at {hub.connection.server}",
            field="MemberCluster",
            cause="there is no such kind",
            remedy="name the hub with --context, or install the chart there with fleet.enabled",
        ) from None


async def join(
    hub: Client,
    member: Client,
    name: str,
    *,
    namespace: str,
    server: str | None,
    proxy_url: str | None = None,
) -> Outcome:
    """`server` and `proxy_url` are how the hub reaches the member, if not as we do."""
    admin = member.connection.access
    server = _checked_server(server or admin.server, proxy_url)
    await require_home(hub, namespace)
    members = await list_members(hub)
    joined = {each["metadata"]["name"]: annotations_of(each).get(CLUSTER_ID) for each in members}
    with _on_the_member():
        cluster_id = await _cluster_id(member)
    if joined.pop(name, cluster_id) != cluster_id:
        cause = "is taken by another cluster, or by a member that join has not made"
        raise _invalid(name, "metadata.name", cause, "choose another, or unjoin that one first")
    if (taken := await find(hub, SECRETS, _secret_name(name), namespace)) and not _made_by_join(taken):
        cause = f"needs the Secret {namespace}/{_secret_name(name)}, which join has not made"
        raise _invalid(name, "metadata.name", cause, "choose another, or delete that Secret")
    is_ours = annotations_of(taken or {}).get(CLUSTER_ID, cluster_id) == cluster_id
    if not is_ours and (sharers := _sharers(members, name)):
        cause = f"needs the Secret {namespace}/{_secret_name(name)}, which {some(sharers)} uses for another cluster"
        raise _invalid(name, "metadata.name", cause, "choose another")
    stored = _stored_proxy(taken) if taken and is_ours else Proxy()
    proxy, about_proxy = choose_proxy(asked=proxy_url, stored=stored, admins=admin.proxy_url)
    notes = {CLUSTER_ID: cluster_id} | ({COPIED_PROXY: without_password(proxy.url)} if proxy.copied else {})
    metadata = {"name": _secret_name(name), "namespace": namespace, "annotations": notes}
    secret = {"metadata": metadata | {"labels": member_account.LABELS}}
    cluster = {
        "metadata": {"name": name, "annotations": {CLUSTER_ID: cluster_id}},
        "spec": {"kubeconfigSecretRef": {"name": _secret_name(name), "key": "kubeconfig"}},
    }
    # Whatever the hub would refuse is found before the member is touched.
    await hub.apply(SECRETS, secret, force=True, dry_run=True)
    await hub.apply(MEMBER_CLUSTERS, cluster, force=True, dry_run=True)
    account = await _account_name(hub, name)
    with _on_the_member():
        token = await member_account.create_account(member, account)
    kubeconfig = base64.b64encode(member_account.account_kubeconfig(admin, server, proxy.url, token)).decode()
    await hub.apply(SECRETS, secret | {"data": {"kubeconfig": kubeconfig}}, force=True)
    await hub.apply(MEMBER_CLUSTERS, cluster, force=True)
    also = [other for other, its_id in joined.items() if its_id == cluster_id]
    return Outcome(
        hub=[f"MemberCluster {name}", f"Secret {namespace}/{_secret_name(name)}"],
        member=member_account.object_names(account, with_secret=token.expires is None),
        warnings=[*_warnings(admin, token, also), *filter(None, [about_proxy])],
    )


async def wait_for_figures(hub: Client, name: str, seconds: float, tell: Callable[[str], None]) -> Object:
    """Return the member as `overview` shows it, once it is current or the time is up."""
    deadline = time.monotonic() + seconds
    while True:
        cluster = await hub.get(MEMBER_CLUSTERS, name)
        member: Object = overview([cluster], time.time())["members"][0]
        if member["current"] or time.monotonic() >= deadline:
            others = [each for each in await list_members(hub) if each["metadata"]["name"] != name]
            return member | {"sameAs": twins([*others, cluster]).get(name)}
        tell(f"Waiting for {name}: {member['problem']}")
        await asyncio.sleep(POLL_SECONDS)


async def unjoin(hub: Client, member: Client | None, name: str, *, namespace: str) -> Outcome:
    """Delete only what `join` makes. Without `member`, its account stays."""
    await require_home(hub, namespace)
    members = await list_members(hub)
    cluster = next((each for each in members if each["metadata"]["name"] == name), None)
    found = await find(hub, SECRETS, _secret_name(name), namespace)
    secret = found if found and _made_by_join(found) else None
    cluster_id = annotations_of(cluster or secret or {}).get(CLUSTER_ID)
    sharers = _sharers(members, name) if secret else []
    account, outcome = await _account_name(hub, name), Outcome()
    if sharers:
        outcome.warnings.append(
            f"Secret {namespace}/{_secret_name(name)} and its account stay, for {some(sharers)}; "
            f"unjoin {name} again once nothing uses them"
        )
    if member:
        with _on_the_member():
            if cluster_id not in (None, await _cluster_id(member)):
                cause = f"is not the cluster at {member.connection.server}"
                raise _invalid(name, "the member", cause, "name the right one, or pass --hub-only")
            if not sharers:
                outcome.member = await member_account.delete_account(member, account)
    elif cluster_id and not sharers:
        outcome.warnings.append(
            f"the account {account} stays on the member; unjoin with the member removes it"
        )
    if cluster:
        await hub.delete(MEMBER_CLUSTERS, name, uid=cluster["metadata"]["uid"])
        outcome.hub.append(f"MemberCluster {name}")
        if (own := cluster["spec"]["kubeconfigSecretRef"]["name"]) != _secret_name(name):
            outcome.warnings.append(
                f"Secret {namespace}/{own} and its account stay: join has not made them for {name}"
            )
    if secret and not sharers:
        await hub.delete(SECRETS, _secret_name(name), namespace=namespace)
        outcome.hub.append(f"Secret {namespace}/{_secret_name(name)}")
    if not (outcome.hub or outcome.member or sharers):
        raise _invalid(name, "metadata.name", "there is no such member", "see `cotenant clusters`")
    return outcome


def _sharers(members: list[Object], name: str) -> list[str]:
    """Return the other members that have been pointed at the Secret of `name`."""
    users = (each for each in members if each["spec"]["kubeconfigSecretRef"]["name"] == _secret_name(name))
    return [each["metadata"]["name"] for each in users if each["metadata"]["name"] != name]


def _stored_proxy(secret: Object) -> Proxy:
    try:
        url = member_access(secret, "kubeconfig").proxy_url
    except InvalidField:  # The fleet refuses it too, and joining again is how it is mended.
        return Proxy()
    return Proxy(url, copied=annotations_of(secret).get(COPIED_PROXY) == without_password(url))


def _made_by_join(secret: Object) -> bool:
    return member_account.LABELS.items() <= labels_of(secret).items()


def _secret_name(name: str) -> str:
    return f"cotenant-member-{name}"


async def _cluster_id(client: Client) -> str:
    """Kubernetes has no id for a cluster. This namespace lives exactly as long."""
    return str((await client.get(NAMESPACES, "kube-system"))["metadata"]["uid"])


async def _account_name(hub: Client, name: str) -> str:
    """Two hubs that join one cluster get an account each, so neither's unjoin cuts the other off."""
    return f"cotenant-fleet-{name}-{hashlib.sha256((await _cluster_id(hub)).encode()).hexdigest()[:8]}"


def _checked_server(server: str, proxy_url: str | None) -> str:
    context = Context("the member", "", {"server": server, "proxy-url": proxy_url}, {})
    if not context.access().server.startswith("https://"):
        cause = "is not https, and a token is never sent in the clear"
        raise context.invalid("server", cause, "pass --member-server https://HOST:PORT")
    return server


def _warnings(admin: Access, token: member_account.Token, also: list[str]) -> Iterator[str]:
    if token.expires:
        yield f"the member has no token controller, so the token ends at {token.expires}; join again to renew it"
    if admin.insecure:
        yield "the member's certificate is not checked, as in your kubeconfig (insecure-skip-tls-verify)"
    if also:
        yield joined_twice(also)


def joined_twice(others: list[str]) -> str:
    return f"{JOINED_TWICE} {some(others)}; the total counts it once, but each name costs a watch of its own"


def _invalid(name: str, field: str, cause: str, remedy: str) -> InvalidField:
    return InvalidField(obj=f"MemberCluster {quoted(name)}", field=field, cause=cause, remedy=remedy)


@contextmanager
def _on_the_member() -> Iterator[None]:
    """With two clusters in play, a refusal must say whose it is."""
    try:
        yield
    except ApiError as error:
        raise ApiError(f"on the member: {error}") from None
