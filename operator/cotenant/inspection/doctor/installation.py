"""The checks of what the chart installs: processes, CRDs, the webhook and its certificate."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from cotenant.api.models import colocation_profile, membercluster, nodemetric, nodeslo
from cotenant.api.objects import Object
from cotenant.api.wording import age, some
from cotenant.inspection.doctor.problem import Problem, Severity
from cotenant.inspection.snapshot import Snapshot
from cotenant.lifecycle.installation import NAME
from cotenant.lifecycle.selftest import rollout_problem
from cotenant.policy.certificates import CERTIFICATE, authorities_of, read_certificates

TLS_SECRET = "cotenant-webhook-tls"

_UPGRADE = "run `helm upgrade` with the chart of this version"
# The manager and cert-manager both renew when a third of the life is left.
_OVERDUE_SHARE = 0.25


def process_problems(snapshot: Snapshot, manager_leads: bool | None) -> Iterator[Problem]:
    for name, workload in (snapshot.workloads or {}).items():
        if problem := rollout_problem(workload):
            cause, _, remedy = problem.partition("; ")
            yield Problem(reason="NotReady", message=f"{NAME}-{name}: {cause}", remedy=remedy)
    if manager_leads is False and not snapshot.lacks("manager"):
        yield Problem(
            reason="NoLeader",
            message=f"no manager holds its Lease in {snapshot.namespace}, so no config reaches a node",
            remedy="read the manager's log"
            if snapshot.workloads
            else "install the chart, or give its namespace with -n",
        )
    if snapshot.only_observes:
        yield Problem(
            severity=Severity.WARNING,
            reason="ObserveOnly",
            message="Cotenant only observes, and changes nothing",
            remedy="set the chart value observeOnly to false when you are ready to take over",
        )


def expected_crds(snapshot: Snapshot) -> list[Object]:
    shared = [nodeslo.crd(), nodemetric.crd(), colocation_profile.crd()]
    only_fleet = all(map(snapshot.lacks, ("manager", "webhook", "agent")))
    return ([] if only_fleet else shared) + ([] if snapshot.lacks("fleet") else [membercluster.crd()])


def crd_problems(expected: Object, live: Object, *, only_observes: bool) -> Iterator[Problem]:
    name, (ours,) = expected["metadata"]["name"], expected["spec"]["versions"]
    served = [each for each in live.get("spec", {}).get("versions", ()) if each["served"]]
    theirs = next((each for each in served if each["name"] == ours["name"]), None)
    if theirs is None:
        yield Problem(reason="CRDMissing", message=f"{name} is not served as {ours['name']}", remedy=_UPGRADE)
        return
    lacking = list(_lacking(ours["schema"]["openAPIV3Schema"], theirs["schema"]["openAPIV3Schema"], ""))
    if "status" not in theirs.get("subresources", {}):
        lacking.append("the status subresource")
    if lacking and not only_observes:  # An observer uses Koordinator's CRDs, and writes nothing to them.
        yield Problem(
            reason="CRDOutdated",
            message=f"{name} lacks {some(lacking)}, so the API server drops or refuses them",
            remedy=f"{_UPGRADE}; add --take-ownership --force-conflicts if another release made the CRD",
        )


def _lacking(ours: Object, theirs: Object, path: str) -> Iterator[str]:
    if theirs.get("x-kubernetes-preserve-unknown-fields"):
        return
    for name, schema in ours.get("properties", {}).items():
        if name in theirs.get("properties", {}):
            yield from _lacking(schema, theirs["properties"][name], f"{path}{name}.")
        elif path or name in ("spec", "status"):  # The API server supplies the others itself.
            yield path + name
    for inner in ("items", "additionalProperties"):
        if isinstance(ours.get(inner), dict) and isinstance(theirs.get(inner), dict):
            yield from _lacking(ours[inner], theirs[inner], path)


def webhook_problems(registrations: Mapping[str, Object], probe: str | None) -> Iterator[Problem]:
    """`registrations` is by kind, and `probe` says why the trial request failed, if it did."""
    for kind in (kind for kind, registration in registrations.items() if not registration):
        yield Problem(reason="WebhookNotRegistered", message=f"{kind} {NAME} is missing", remedy=_UPGRADE)
    if probe and all(registrations.values()):
        yield Problem(
            reason="WebhookUnreachable",
            message=f"the API server does not reach the webhook: {probe.partition('; check')[0]}",
            remedy="check that its pods are ready, and that no firewall or NetworkPolicy keeps the API server "
            "from their port 9443 (the chart value webhook.port); with an overlay network, set webhook.hostNetwork",
        )


def certificate_problems(secret: Object, registrations: Sequence[Object], now: float) -> Iterator[Problem]:
    renew = "read the log of the manager, or of cert-manager if that issues it"
    chain = base64.b64decode((secret.get("data") or {}).get(CERTIFICATE, ""))
    if not (certificates := read_certificates(chain)):
        yield Problem(
            reason="NoCertificate", message=f"Secret {TLS_SECRET} holds no certificate", remedy=renew
        )
        return
    hooks = [hook for each in registrations for hook in each.get("webhooks") or ()]
    trusted = {
        hook["name"]: authorities_of(chain, base64.b64decode(hook["clientConfig"].get("caBundle", "")))
        for hook in hooks
    }
    if untrusting := [name for name, authorities in trusted.items() if not authorities]:
        message = f"the caBundle of {some(untrusting)} does not hold the certificate's authority"
        yield Problem(reason="CertificateNotTrusted", message=message, remedy=renew)
    longest = [max(each, key=lambda ca: ca.not_valid_after_utc) for each in trusted.values() if each]
    first = min([certificates[0], *longest], key=lambda each: each.not_valid_after_utc)
    left = first.not_valid_after_utc - datetime.fromtimestamp(now, UTC)
    if (seconds := left.total_seconds()) <= 0:
        message = f"the webhook's certificate expired {age(-seconds)} ago"
        yield Problem(reason="CertificateExpired", message=message, remedy=renew)
    elif left < (first.not_valid_after_utc - first.not_valid_before_utc) * _OVERDUE_SHARE:
        message = f"the webhook's certificate expires in {age(seconds)}, and its renewal is overdue"
        yield Problem(reason="CertificateExpiring", message=message, remedy=renew)


def koordinator_problems(
    workloads: Sequence[Object], registrations: Sequence[str], *, only_observes: bool
) -> Iterator[Problem]:
    """A koordlet is left to the agents, which know on which nodes one runs."""
    if only_observes:
        return
    for each in workloads:
        if each["spec"].get("replicas", 1):
            namespace, name = each["metadata"]["namespace"], each["metadata"]["name"]
            yield Problem(
                reason="KoordManagerRunning",
                message=f"Deployment {namespace}/{name} writes the same NodeSLOs and Node capacity",
                remedy="take over as docs/takeover.md describes, or set the chart value observeOnly",
            )
    if registrations:
        yield Problem(
            reason="KoordinatorWebhooks",
            message=f"Koordinator's webhooks change the same pods, and fail closed: {some(registrations)}",
            remedy="back them up and delete them, as docs/takeover.md describes",
        )
