from bench.costs import cpu_seconds, peak_rss_mib
from bench.fixture import load
from cotenant.sandbox.children import Children
from cotenant.sandbox.control_plane import ControlPlane
from tests.fleet.members import join, wait_for


async def test_a_member_with_ten_thousand_pods_syncs_with_the_right_sums(hub, processes, tmp_path):
    with Children() as children:
        plane = ControlPlane(tmp_path, children)
        plane.start()
        plane.wait_ready()
        loaded = await load(plane, 10_000)
        join(hub, "large", plane.kubeconfig.read_text())
        fleet = processes.start("fleet")

        status = wait_for(hub, "large", Stale="False")
        print(f"CPU {cpu_seconds(fleet.pid):.2f} s, peak memory {peak_rss_mib(fleet.pid):.0f} MiB")

    assert status["podSummary"]["total"] == 10_000
    assert loaded.matches(status)
