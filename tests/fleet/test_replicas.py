"""Replicas of `cotenant fleet` come, go, die and freeze, under pod churn."""

import signal
from itertools import count

from cotenant.api.keys import FLEET_REPLICA
from cotenant.kube.lease import RENEW_SECONDS
from cotenant.policy.members.owner import owner
from tests.fleet.members import join, status_of
from tests.support.waiting import eventually


def leases(hub):
    found = hub.list("Lease", namespace=hub.namespace, labelSelector=FLEET_REPLICA)
    return {lease["metadata"]["name"] for lease in found}


def is_current(status):
    return any((each["type"], each["status"]) == ("Stale", "False") for each in status["conditions"])


def test_replicas_divide_the_members_and_take_over_from_each_other(hub, member, churn, history, processes):
    replicas = {}

    def add_replica():
        process = processes.start("fleet")
        (identity,) = leases(hub) - replicas.keys()
        replicas[identity] = process
        return identity

    def divided_among(*identities):
        return all(status_of(hub, name)["watchedBy"] == owner(name, identities) for name in names)

    def name_for(identity, among):
        return next(name for n in count() if owner(name := f"m{len(names)}-{n}", among) == identity)

    first, names = add_replica(), ["a", "b", "c", "d"]
    for name in names:
        join(hub, name, member.kubeconfig.read_text())
    churn.wait_until_followed(hub, *names)

    killed, frozen = add_replica(), add_replica()
    for identity in replicas:  # Their names are random, and each must have something to lose.
        names.append(name_for(identity, replicas))
        join(hub, names[-1], member.kubeconfig.read_text())
    eventually(lambda: divided_among(first, killed, frozen))
    churn.wait_until_followed(hub, *names)
    for name in names:
        if owner(name, replicas) == first:
            assert {status["watchedBy"] for status in history.statuses[name]} == {first}
            assert replicas[first].log().count(f'"{name}"') == 1, "it was started once, and never stopped"

    replicas[killed].kill()
    replicas[frozen].send_signal(signal.SIGSTOP)
    # Time is told by the survivor's renewals of its Lease, which stand still when the machine stalls.
    renewals = set()

    def taken_over():
        renewals.add(hub.get("Lease", first, namespace=hub.namespace)["spec"]["renewTime"])
        return divided_among(first) and all(is_current(status_of(hub, name)) for name in names)

    eventually(taken_over)
    assert len(renewals) * RENEW_SECONDS <= 30
    churn.wait_until_followed(hub, *names)
    assert leases(hub) == {first}

    # It wakes up with old figures, and takes its members for its own.
    replicas[frozen].send_signal(signal.SIGCONT)
    eventually(lambda: divided_among(first, frozen))
    churn.wait_until_followed(hub, *names)

    assert replicas[first].stop() == 0
    assert leases(hub) == {frozen}
    churn.wait_for_recount(hub, *names)
    history.check(churn, *names)
