"""Faults under pod churn: the sums end equal to a fresh count, nothing stale is shown as current, and other
members keep updating. Faults that can run side by side do, each on a member of its own, to save time."""

import time
from itertools import pairwise

from cotenant.policy.members.overview import overview
from tests.fleet.churn import Churn, tick_of
from tests.fleet.members import join, status_of, wait_for
from tests.support import objects
from tests.support.proxy import Proxy
from tests.support.waiting import eventually


def pod_lists(fleet, name):
    return fleet.metric("cotenant_fleet_lists_total", member=name, kind="Pod")


def test_watches_that_break_stall_or_are_refused(hub, member, churn, history, processes, new_meddler, proxy):
    member.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "no-rights"}})
    faults = {
        "cut": ({"fault": "cut in mid-frame"}, "the connection to"),
        "silent": ({"fault": "fall silent"}, "did not answer in time"),
        "throttled": ({"fault": "throttle"}, "HTTP 429"),
        "unauthorized": ({"token": "expired"}, "HTTP 401"),
        "forbidden": ({"token": member.token("no-rights", namespace="default")}, "HTTP 403"),
        "truncated": ({"fault": "truncate a frame"}, "ended in the middle of an event"),
        "oversized": ({"fault": "oversize a frame"}, "larger than 4 MiB"),
    }
    meddlers = {name: new_meddler() for name in faults}
    for name, meddler in meddlers.items():
        join(hub, name, meddler.kubeconfig())
    join(hub, "black-hole", proxy.kubeconfig(member.kubeconfig))
    join(hub, "healthy", member.kubeconfig.read_text())
    everyone = [*faults, "black-hole", "healthy"]
    fleet = processes.start("fleet")
    churn.wait_until_followed(hub, *everyone)

    for name, (fault, _) in faults.items():
        meddlers[name].meddle(**fault)
    proxy.stall()
    join(hub, "never-answers", proxy.kubeconfig(member.kubeconfig))

    churn.wait_until_followed(hub, "healthy")
    for name, (_, cause) in faults.items():
        history.wait_for_stale(name, cause)
    # These two are not among them: each falls back on a list, and is current for a moment after it.
    for name in {*everyone} - {"truncated", "oversized", "healthy"}:
        status = wait_for(hub, name, Stale="True")
        assert status["observedTime"] in status["Stale"]["message"]
        assert tick_of(status) < tick_of(status_of(hub, "healthy"))
    assert "podSummary" not in wait_for(hub, "never-answers", Ready="False/ClusterNotReachable")
    assert fleet.metric("cotenant_fleet_member_stale", member="silent") == 1
    eventually(lambda: fleet.get("/readyz")[0] == 200)
    refused_at = [at for at, _, code in meddlers["throttled"].answers if code == 429]
    assert min(later - earlier for earlier, later in pairwise(refused_at)) >= 3

    for meddler in meddlers.values():
        meddler.meddle()
    proxy.cut()
    proxy.resume()

    churn.wait_for_recount(hub, *everyone, "never-answers")
    history.check(churn, *everyone)
    assert {name for name in everyone if pod_lists(fleet, name) != 1} == {"truncated", "oversized"}


def test_the_health_check_obeys_retry_after_too(hub, processes, new_meddler):
    meddler = new_meddler()
    meddler.meddle("throttle everything")
    join(hub, "east", meddler.kubeconfig())
    processes.start("fleet")

    def asked_at():
        return [at for at, path, _ in meddler.answers if path == "/readyz"]

    assert eventually(lambda: asked_at()[1] - asked_at()[0]) >= 3.9


def test_an_api_server_that_restarts_on_a_compacted_etcd(hub, member, churn, history, processes, new_meddler):
    behind, listing = new_meddler(), new_meddler()
    listing.meddle("hold the second page")
    with Churn(hub) as other_churn:
        join(hub, "other", hub.kubeconfig.read_text())
        join(hub, "direct", member.kubeconfig.read_text())
        join(hub, "behind", behind.kubeconfig())
        join(hub, "listing", listing.kubeconfig())
        fleet = processes.start("fleet")
        churn.wait_until_followed(hub, "direct", "behind")
        assert listing.holding.wait(60)
        behind.meddle("throttle")
        history.wait_for_stale("behind", "HTTP 429")
        churn.wait_until_followed(hub, "direct")
        revision = member.create(objects.node("newest"))["metadata"]["resourceVersion"]

        with member.down_and_compacted(revision):
            wait_for(hub, "direct", Stale="True/ClusterNotReachable")
            other_churn.wait_until_followed(hub, "other")
        behind.meddle()
        listing.meddle()

        churn.wait_for_recount(hub, "direct", "behind", "listing")
        other_churn.wait_for_recount(hub, "other")
        history.check(churn, "direct", "behind", "listing")
        history.check(other_churn, "other")
    assert any("continue" in query and code == 410 for _, query, code in listing.answers)
    assert "too old resource version" in fleet.log()
    assert (pod_lists(fleet, "behind"), pod_lists(fleet, "other")) == (2, 1)


def test_a_member_that_is_removed_during_its_sync(hub, member, churn, history, processes, new_meddler):
    meddler = new_meddler()
    meddler.meddle("hold the second page")
    join(hub, "east", meddler.kubeconfig())
    join(hub, "healthy", member.kubeconfig.read_text())
    fleet = processes.start("fleet")
    assert meddler.holding.wait(60)
    assert "podSummary" not in wait_for(hub, "east", Stale="True"), "half a list must not be shown"

    hub.delete("MemberCluster", "east")

    eventually(lambda: 'member="east"' not in fleet.get("/metrics")[1])
    eventually(lambda: not meddler.open_requests, timeout=20)  # Before any of them would time out.
    churn.wait_until_followed(hub, "healthy")
    meddler.meddle()
    join(hub, "east")
    churn.wait_for_recount(hub, "east", "healthy")
    history.check(churn, "east", "healthy")


def test_a_hub_that_is_away_for_a_minute_moves_no_member(hub, member, churn, history, processes):
    names = [f"member-{number}" for number in range(4)]
    with Proxy(hub.url) as to_hub:
        replicas = [processes.start("fleet", server=to_hub.url) for _ in range(2)]
        eventually(lambda: all('"replicas": 2' in each.log() for each in replicas))
        for name in names:
            join(hub, name, member.kubeconfig.read_text())
        churn.wait_until_followed(hub, *names)

        to_hub.refuse()
        back_at = time.monotonic() + 60
        eventually(lambda: all(each.get("/readyz")[0] == 503 for each in replicas))
        before = {name: status_of(hub, name) for name in names}
        time.sleep(back_at - time.monotonic())
        assert {each.get("/healthz")[0] for each in replicas} == {200}
        # Nobody can mark them stale, so a reader must tell by their age, which has just passed the limit.
        assert overview(hub.list("MemberCluster"), time.time() + 2)["total"]["leftOut"] == names
        to_hub.resume()

        churn.wait_for_recount(hub, *names)
        eventually(lambda: all(each.get("/readyz")[0] == 200 for each in replicas))
    history.check(churn, *names)
    for name in names:
        assert {status["watchedBy"] for status in history.statuses[name]} == {before[name]["watchedBy"]}
        assert sum(pod_lists(each, name) for each in replicas) == 1
