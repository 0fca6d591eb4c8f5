"""A member or the hub goes away. Nothing stale is shown as current, and other members keep updating."""

from tests.fleet.members import add_pod, join, status_of, wait_for, wait_for_recount
from tests.support.proxy import Proxy
from tests.support.waiting import eventually


def test_a_silent_member_goes_stale_and_delays_no_other(hub, member, processes, proxy):
    add_pod(member, "first")
    add_pod(member, "gone-in-the-gap")
    join(hub, "silent", proxy.kubeconfig(member.kubeconfig))
    join(hub, "healthy", member.kubeconfig.read_text())
    fleet = processes.start("fleet")
    wait_for_recount(hub, "silent", member)

    proxy.stall()
    join(hub, "never-answers", proxy.kubeconfig(member.kubeconfig))
    member.delete("Pod", "gone-in-the-gap")
    for number in range(3):
        add_pod(member, f"pod-{number}")
        wait_for_recount(hub, "healthy", member)

    status = wait_for(hub, "silent", Stale="True/ClusterNotReachable")
    assert status["podSummary"]["total"] == 2
    assert status["observedTime"] in status["Stale"]["message"]
    assert "podSummary" not in wait_for(hub, "never-answers", Ready="False/ClusterNotReachable")
    assert fleet.metric("cotenant_fleet_member_stale") == 2
    assert fleet.get("/readyz")[0] == 200

    proxy.cut()
    proxy.resume()
    wait_for_recount(hub, "silent", member)
    assert fleet.metric("cotenant_fleet_lists_total", member="silent", kind="Pod") == 1


def test_a_member_that_is_removed_during_its_sync_leaves_nothing_behind(hub, member, processes, proxy):
    for number in range(60):
        add_pod(member, f"pod-{number}")
    fleet = processes.start("fleet")
    proxy.after(25_000, "stall")
    join(hub, "east", proxy.kubeconfig(member.kubeconfig))
    assert proxy.limit_reached.wait(60)
    assert "podSummary" not in wait_for(hub, "east", Stale="True"), "half a list must not be shown"

    hub.delete("MemberCluster", "east")

    eventually(lambda: 'member="east"' not in fleet.get("/metrics")[1])
    proxy.resume()
    eventually(lambda: proxy.connections == 0)
    join(hub, "east")
    wait_for_recount(hub, "east", member)


def test_what_changes_while_the_hub_is_away_is_written_when_it_returns(hub, member, processes):
    join(hub, "east", member.kubeconfig.read_text())
    with Proxy(hub.url) as to_hub:
        fleet = processes.start("fleet", server=to_hub.url)
        wait_for_recount(hub, "east", member)

        to_hub.refuse()
        add_pod(member, "p")
        eventually(lambda: fleet.metric("cotenant_fleet_status_writes_total", result="error"))
        eventually(lambda: fleet.get("/readyz")[0] == 503)
        assert fleet.get("/healthz")[0] == 200
        assert status_of(hub, "east")["podSummary"]["total"] == 0

        to_hub.resume()
        wait_for_recount(hub, "east", member)
        assert fleet.metric("cotenant_fleet_lists_total", kind="Pod") == 1
