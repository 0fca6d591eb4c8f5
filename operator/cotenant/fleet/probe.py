"""Asking a member how it is."""

import re

import msgspec

from cotenant.kube.client import Client
from cotenant.kube.errors import ApiError, NotFound, Unreachable
from cotenant.kube.responses import decode_json
from cotenant.policy.members.status import HEALTHY, Health, Reason

MAX_ANSWER_BYTES = 16 << 10

_VERSION = re.compile(r"[-+.\w]{1,64}", re.ASCII)


class _Version(msgspec.Struct, rename="camel"):
    git_version: str


async def probe_health(client: Client) -> tuple[Health, float]:
    """Return the member's health, and for how many seconds it has asked to be left alone."""
    try:
        try:
            await client.read("/readyz", max_bytes=MAX_ANSWER_BYTES)
        except NotFound:
            await client.read("/healthz", max_bytes=MAX_ANSWER_BYTES)
    except ApiError as error:
        unready = Health(Reason.NOT_READY, f"the member's API server is not ready: {error}")
        health = unready if error.code >= 500 else failure("the health check", error)
        return health, error.retry_after_seconds or 0
    return HEALTHY, 0


async def probe_version(client: Client) -> str:
    """Return the API server's version, or nothing: the figures are good without it."""
    try:
        answer = decode_json(await client.read("/version", max_bytes=MAX_ANSWER_BYTES), _Version)
    except ApiError:
        return ""
    return answer.git_version if _VERSION.fullmatch(answer.git_version) else ""


def failure(step: str, error: Exception) -> Health:
    if isinstance(error, Unreachable):
        return Health(Reason.NOT_REACHABLE, f"{error}; check the network and the kubeconfig's server")
    remedy = {
        401: "; put valid credentials in the Secret",
        403: "; let the kubeconfig's user list and watch Nodes and Pods, and get /readyz",
    }.get(error.code if isinstance(error, ApiError) else 0, "")
    return Health(Reason.COLLECTION_FAILED, f"{step} failed: {error}{remedy}")
