"""The check of the fleet: a replica runs, and each member is current, whole and counted once."""

import base64
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from cotenant.api.conditions import find_condition
from cotenant.api.errors import InvalidField
from cotenant.api.objects import Object
from cotenant.api.wording import age, counted, some
from cotenant.inspection.doctor.problem import Problem, Severity
from cotenant.policy.members.kubeconfig import member_access
from cotenant.policy.members.overview import overview
from cotenant.policy.members.status import Reason

TOKEN_NOTICE_SECONDS = 30 * 86400

_MEND_THE_SECRET = "mend the Secret, or run `cotenant join` again"
_REMEDIES: Mapping[str, str] = {
    Reason.SYNCING: "wait until the member has been listed",
    Reason.NOT_READY: "look at the member's API server",
    Reason.NOT_REACHABLE: "check the network from the hub to the member",
    Reason.SECRET_NOT_FOUND: _MEND_THE_SECRET,
    Reason.INVALID_KUBECONFIG: _MEND_THE_SECRET,
}


def fleet_problems(
    clusters: Mapping[str, Object], *, replica_runs: bool | None, now: float
) -> Iterator[Problem]:
    members = overview(clusters.values(), now)["members"]
    if replica_runs is False:
        yield Problem(
            reason="NoFleetReplica",
            message=f"no fleet replica holds a Lease, so the figures of {counted(len(members), 'member')} stand still",
            remedy="set the chart value fleet.enabled, or read the fleet's log",
        )
    else:
        for member in members:
            yield from _member_problems(member, clusters[member["name"]].get("status") or {})
    repeats = defaultdict(list)
    for member in members:
        if member["sameAs"]:
            repeats[member["sameAs"]].append(member["name"])
    for first, others in repeats.items():
        yield Problem(
            severity=Severity.WARNING,
            reason="JoinedTwice",
            message=f"{first} is also joined as {some(others)}, and is watched once for each name",
            remedy="remove all names but one with `cotenant unjoin`",
        )


def _member_problems(member: Object, status: Object) -> Iterator[Problem]:
    if not member["problem"]:
        return
    told = f"{member['name']}: {member['problem']}"
    if member["current"]:
        remedy = "find the objects that are beyond the limits in docs/fleet.md"
        yield Problem(severity=Severity.WARNING, reason="MemberIncomplete", message=told, remedy=remedy)
        return
    reason = (find_condition(status, "Stale") or {}).get("reason", "")
    cause, _, remedy = told.rpartition("; ") if "; " in told else (told, "", "")
    # While Ready holds, the loss is younger than the hold, and may pass by itself.
    may_pass = member["ready"] == "True" or reason == Reason.SYNCING
    yield Problem(
        severity=Severity.WARNING if may_pass else Severity.ERROR,
        reason="MemberStale",
        message=cause,
        remedy=remedy or _REMEDIES.get(reason, "read the fleet's log"),
    )


def token_problems(
    clusters: Sequence[Object], secrets: Mapping[str, Object], now: float
) -> Iterator[Problem]:
    """`secrets` is by name. A member whose token has ended is stale, and is told of as that."""
    for cluster in clusters:
        name, reference = cluster["metadata"]["name"], cluster["spec"]["kubeconfigSecretRef"]
        secret = secrets.get(reference["name"])
        ends = secret and _token_end(secret, reference["key"])
        if ends and now < ends < now + TOKEN_NOTICE_SECONDS:
            yield Problem(
                severity=Severity.WARNING,
                reason="MemberTokenExpiring",
                message=f"{name}: its token ends in {age(ends - now)}",
                remedy=f"run `cotenant join {name}` again",
            )


def _token_end(secret: Object, key: str) -> int | None:
    """A service account's token is a JWT. Any other kind does not say when it ends."""
    try:
        _, claims, _ = member_access(secret, key).token.split(".")
        ends = json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"]
    except (InvalidField, ValueError, LookupError, TypeError, RecursionError):
        return None
    return ends if isinstance(ends, int) else None
