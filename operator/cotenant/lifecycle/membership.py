"""Joining a member to the hub, and undoing that. Both can be repeated, and so finish what was cut short."""

import asyncio
import base64
import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cotenant.api.errors import InvalidField, quoted
from cotenant.api.kubeconfig import Access, Context
from cotenant.api.objects import Object, annotations_of, labels_of
from cotenant.kube.client import Client
from cotenant.kube.errors import ApiError, NotFound
from cotenant.kube.resources import MEMBER_CLUSTERS, NAMESPACES, SECRETS
from cotenant.lifecycle import member_account
from cotenant.lifecycle.installation import find, require_home
from cotenant.policy.member_overview import overview

CLUSTER_ID = "cotenant.dev/cluster-id"  # On a MemberCluster that `join` has made.
POLL_SECONDS = 0.5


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


async def join(hub: Client, member: Client, name: str, *, namespace: str, server: str | None) -> Outcome:
    """`server` is where the hub reaches the member, if not where we do."""
    admin = member.connection.access
    server = _checked_server(server or admin.server)
    await require_home(hub, namespace)
    joined = {
        each["metadata"]["name"]: annotations_of(each).get(CLUSTER_ID) for each in await list_members(hub)
    }
    with _on_the_member():
        cluster_id = await _cluster_id(member)
    if joined.pop(name, cluster_id) != cluster_id:
        cause = "is taken by another cluster, or by a member that join has not made"
        raise _invalid(name, "metadata.name", cause, "choose another, or unjoin that one first")
    if (taken := await find(hub, SECRETS, _secret_name(name), namespace)) and not _made_by_join(taken):
        cause = f"needs the Secret {namespace}/{_secret_name(name)}, which join has not made"
        raise _invalid(name, "metadata.name", cause, "choose another, or delete that Secret")
    secret = {
        "metadata": {"name": _secret_name(name), "namespace": namespace, "labels": member_account.LABELS}
    }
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
    kubeconfig = base64.b64encode(member_account.account_kubeconfig(admin, server, token)).decode()
    await hub.apply(SECRETS, secret | {"data": {"kubeconfig": kubeconfig}}, force=True)
    await hub.apply(MEMBER_CLUSTERS, cluster, force=True)
    twins = [other for other, its_id in joined.items() if its_id == cluster_id]
    return Outcome(
        hub=[f"MemberCluster {name}", f"Secret {namespace}/{_secret_name(name)}"],
        member=member_account.object_names(account, with_secret=token.expires is None),
        warnings=list(_warnings(admin, token, twins)),
    )


async def wait_for_figures(hub: Client, name: str, seconds: float, tell: Callable[[str], None]) -> Object:
    """Return the member as `overview` shows it, once it is current or the time is up."""
    deadline = time.monotonic() + seconds
    while True:
        member: Object = overview([await hub.get(MEMBER_CLUSTERS, name)], time.time())["members"][0]
        if member["current"] or time.monotonic() >= deadline:
            return member
        tell(f"Waiting for {name}: {member['problem']}")
        await asyncio.sleep(POLL_SECONDS)


async def unjoin(hub: Client, member: Client | None, name: str, *, namespace: str) -> Outcome:
    """Delete only what `join` makes. Without `member`, its account stays."""
    await require_home(hub, namespace)
    cluster = next((each for each in await list_members(hub) if each["metadata"]["name"] == name), None)
    cluster_id = annotations_of(cluster or {}).get(CLUSTER_ID)
    account, outcome = await _account_name(hub, name), Outcome()
    if member:
        with _on_the_member():
            if cluster_id not in (None, await _cluster_id(member)):
                cause = f"is not the cluster at {member.connection.server}"
                raise _invalid(name, "the member", cause, "name the right one, or pass --hub-only")
            outcome.member = await member_account.delete_account(member, account)
    elif cluster_id:
        outcome.warnings.append(
            f"the account {account} stays on the member; unjoin with the member removes it"
        )
    if cluster:
        await hub.delete(MEMBER_CLUSTERS, name, uid=cluster["metadata"]["uid"])
        outcome.hub.append(f"MemberCluster {name}")
        if (own := cluster["spec"]["kubeconfigSecretRef"]["name"]) != _secret_name(name):
            outcome.warnings.append(f"Secret {namespace}/{own} and its account stay: join has not made them")
    secret = await find(hub, SECRETS, _secret_name(name), namespace)
    if secret and _made_by_join(secret):
        await hub.delete(SECRETS, _secret_name(name), namespace=namespace)
        outcome.hub.append(f"Secret {namespace}/{_secret_name(name)}")
    if not (outcome.hub or outcome.member):
        raise _invalid(name, "metadata.name", "there is no such member", "see `cotenant clusters`")
    return outcome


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


def _checked_server(server: str) -> str:
    context = Context("the member", "", {"server": server}, {})
    if not context.access().server.startswith("https://"):
        cause = "is not https, and a token is never sent in the clear"
        raise context.invalid("server", cause, "pass --member-server https://HOST:PORT")
    return server


def _warnings(admin: Access, token: member_account.Token, twins: list[str]) -> Iterator[str]:
    if token.expires:
        yield f"the member has no token controller, so the token ends at {token.expires}; join again to renew it"
    if admin.insecure:
        yield "the member's certificate is not checked, as in your kubeconfig (insecure-skip-tls-verify)"
    if admin.proxy_url:
        yield "your kubeconfig's proxy-url is not stored; if the hub needs one, add it to the Secret"
    if twins:
        yield f"this cluster is also joined as {', '.join(twins)}, so the total counts it more than once"


def _invalid(name: str, field: str, cause: str, remedy: str) -> InvalidField:
    return InvalidField(obj=f"MemberCluster {quoted(name)}", field=field, cause=cause, remedy=remedy)


@contextmanager
def _on_the_member() -> Iterator[None]:
    """With two clusters in play, a refusal must say whose it is."""
    try:
        yield
    except ApiError as error:
        raise ApiError(f"on the member: {error}") from None
