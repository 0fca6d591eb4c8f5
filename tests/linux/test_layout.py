import posixpath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.agent.host import Host
from cotenant.linux.cgroups import linear_weight, quadratic_weight
from cotenant.linux.layout import Layout, UnknownLayout, find_layout
from tests.support import objects
from tests.support.fixture_node import FixtureNode

UID = "801fab1d-8510-5221-a637-be7ab9828b0b"
RESOURCES_OF_TIER = {
    "kubepods": {"limits": {"cpu": "1", "memory": "1Gi"}},
    "burstable": {"requests": {"cpu": "1"}},
    "besteffort": {},
}


def run(host, tier):
    pod = objects.pod("web", resources=RESOURCES_OF_TIER[tier])
    pod["metadata"]["uid"] = UID
    return host.run_pod(pod)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("systemd", [True, False], ids=["systemd", "cgroupfs"])
@pytest.mark.parametrize("runtime", ["containerd", "cri-o"])
@pytest.mark.parametrize("above", [(), ("kubelet",)], ids=["top", "nested"])
def test_each_layout_is_found(version, systemd, runtime, above):
    with FixtureNode(version=version, systemd=systemd, runtime=runtime, above=above) as host:
        pods = {tier: run(host, tier) for tier in RESOURCES_OF_TIER}
        cgroups = Host(host.root).find_cgroups()
        layout = cgroups.layout
        assert (layout.version, len(layout.ancestors)) == (version, len(above))
        for tier, pod in pods.items():
            container, cgroup = pod.containers["main"], pod.cgroups["main"]
            assert layout.tier_of(UID, pod.sandbox.cgroup_parent) == tier
            assert layout.pod(tier, UID) == pod.cgroup
            assert layout.container_from_runtime(pod.cgroup, container.cgroups_path) == cgroup
            assert layout.container_from_status(pod.cgroup, runtime, container.id) == cgroup
            assert all(cgroups.read(cgroup, name) for name in ("cpu.shares", "cpu.max", "memory.max"))


def test_paths_are_the_kubelets():
    systemd, cgroupfs = Layout(2, "kubepods.slice"), Layout(2, "kubepods")
    assert systemd.pod("kubepods", "a-b") == "kubepods.slice/kubepods-poda_b.slice"
    assert (
        systemd.pod("burstable", "a-b")
        == "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-poda_b.slice"
    )
    assert cgroupfs.pod("besteffort", "a-b") == "kubepods/besteffort/poda-b"
    assert systemd.tier_of("a-b", "/system.slice") is None


def test_an_empty_root_of_an_earlier_driver_loses_to_the_one_with_pods():
    with FixtureNode(systemd=True) as host:
        host.make_cgroup("kubepods/besteffort")
        with pytest.raises(UnknownLayout, match=r"several and none has a pod \(kubepods, kubepods.slice\)"):
            find_layout(host.root / "sys/fs/cgroup")
        run(host, "besteffort")
        assert find_layout(host.root / "sys/fs/cgroup").root == "kubepods.slice"


def test_the_kubelet_of_a_container_is_not_taken_for_the_nodes(tmp_path):
    (tmp_path / "cgroup.controllers").touch()
    (tmp_path / f"system.slice/docker-1.scope/kubepods/pod{UID}").mkdir(parents=True)
    with pytest.raises(UnknownLayout, match="found none"):
        find_layout(tmp_path)


def test_a_folder_that_is_no_cgroup_mount_is_named(tmp_path):
    with pytest.raises(UnknownLayout, match="mount the node's /sys/fs/cgroup there"):
        find_layout(tmp_path)


ODD_TEXT = st.lists(st.sampled_from(["..", "/", ":", ".", "a", "-", "\0", "\n", ".scope"]), max_size=8).map(
    "".join
)


@given(ODD_TEXT, st.sampled_from([Layout(2, "kubepods"), Layout(1, "kubepods.slice")]))
def test_no_text_leads_out_of_a_pods_cgroup(text, layout):
    for parent, cgroup in (
        (layout.tier("burstable"), layout.pod("burstable", text)),
        ("pod", layout.container_from_runtime("pod", text)),
        ("pod", layout.container_from_status("pod", "containerd", text)),
    ):
        assert cgroup is None or (
            posixpath.dirname(posixpath.normpath(cgroup)) == parent and cgroup.isprintable()
        )


@pytest.mark.parametrize(
    ("shares", "linear", "quadratic"), [(2, 1, 1), (512, 20, 59), (1024, 39, 100), (262144, 10000, 10000)]
)
def test_weights_are_those_of_old_and_new_runtimes(shares, linear, quadratic):
    assert (linear_weight(shares), quadratic_weight(shares)) == (linear, quadratic)


@given(st.integers(2, 262143))
def test_more_shares_never_weigh_less(shares):
    for weight in (linear_weight, quadratic_weight):
        assert 1 <= weight(shares) <= weight(shares + 1) <= 10000
