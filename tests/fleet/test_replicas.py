"""Replicas of `cotenant fleet` come, go, die and freeze, under pod churn."""

import signal
from itertools import count

from cotenant.api.keys import FLEET_REPLICA
from cotenant.fleet.process import LONGEST_SPREAD_SECONDS
from cotenant.kube.lease import LEASE_SECONDS, RENEW_SECONDS
from cotenant.policy.member_owner import owner
from tests.fleet.members import join, status_of
from tests.support.waiting import eventually


def leases(hub):
    found = hub.list("Lease", namespace=hub.namespace, labelSelector=FLEET_REPLICA)
    return {lease["metadata"]["name"] for lease in found}


def test_the_waits_of_a_takeover_add_up_to_less_than_30_seconds():
    # One look finds the last renewal, and another finds the silence long enough.
    assert RENEW_SECONDS + LEASE_SECONDS + RENEW_SECONDS + LONGEST_SPREAD_SECONDS < 30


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
    eventually(lambda: divided_among(first))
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
