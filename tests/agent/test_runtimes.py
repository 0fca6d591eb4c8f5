"""The agent's values under each OCI runtime: their rounding, their weights, and crun's inner cgroup."""

import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.agent.writing.writer import JournaledWriter
from cotenant.api.node.cgroup_files import rounded_quota_us
from cotenant.linux.cgroups import Change, in_safe_order, size
from cotenant.nri import plugin
from cotenant.policy.node.facts import NodeFacts
from tests.support.agents import PROTECTED, PROTECTING, batch_pod, service_pod

QUOTA = "cpu.cfs_quota_us"
BY_QUOTA = {"resourceUsedThresholdWithBE": {"enable": True, "cpuSuppressPolicy": "cfsQuota"}}


def job_of(millicores, **native):
    amounts = {"kubernetes.io/batch-cpu": str(millicores), **native}
    return batch_pod("job", resources={"requests": amounts, "limits": amounts})


def refuse_as_cgroup_v1_does(rig):
    """Fail the test when anybody gives a cgroup more quota than one above it has."""

    def checked(write):
        def write_and_check(*what):
            done = write(*what)
            quotas = {p.parent: size(p.read_text().strip()) for p in rig.host.root.rglob(QUOTA)}
            faults.extend(
                (what, child)
                for child, quota in quotas.items()
                if quota < math.inf and any(quotas.get(parent, math.inf) < quota for parent in child.parents)
            )
            return done

        return write_and_check

    faults = []
    rig.host.write, rig.cgroups.write = checked(rig.host.write), checked(rig.cgroups.write)
    return faults


@pytest.mark.parametrize("oci", ["runc-1.1", "runc-1.4", "crun"])
@pytest.mark.parametrize(("millicores", "of_pod"), [(125, "13000"), (4096, "410000")])
def test_on_v1_a_pod_covers_its_container_as_any_runtime_rounds_it(make_rig, oci, millicores, of_pod):
    rig = make_rig({}, version=1, oci=oci)
    faults = refuse_as_cgroup_v1_does(rig)
    with rig.connected():
        job = rig.run(job_of(millicores))
        assert rig.round() == []
    assert faults == []
    assert rig.host.read(job.cgroup, QUOTA) == of_pod
    assert rig.host.read(job.cgroups["main"], QUOTA) == (
        str(millicores * 100) if oci == "runc-1.1" else of_pod
    )
    assert {each.state for each in rig.explain("job").values()} == {"InEffect"}


def test_on_v2_a_rounded_quota_is_no_drift_and_the_pod_holds_the_exact_one(make_rig):
    rig = make_rig({}, oci="runc-1.4")
    with rig.connected():
        job = rig.run(job_of(125))
        assert rig.round() == []
    assert [rig.host.read(each, "cpu.max") for each in (job.cgroup, job.cgroups["main"])] == [
        "12500 100000",
        "13000 100000",
    ]


@pytest.mark.parametrize("oci", ["runc-1.4", "crun"])
def test_a_restore_raises_the_pod_before_its_container(make_rig, oci):
    rig = make_rig({}, version=1, oci=oci)
    with rig.connected():
        job = rig.run(job_of(125, cpu="2"))
        rig.round()
    assert rig.host.read(job.cgroup, QUOTA) == "13000"
    faults = refuse_as_cgroup_v1_does(rig)
    rig.restore()
    assert job.containers["main"].resources["quota"] == 200000
    assert (rig.host.read(job.cgroup, QUOTA), faults) == ("200000", [])


def test_on_v1_a_container_starts_although_its_tier_has_not_grown_yet(make_rig):
    rig = make_rig({}, version=1)
    tier = rig.host.tiers["besteffort"]
    JournaledWriter(rig.cgroups, rig.journal).apply([Change(tier, "cpu.max", "-1", "20000", "-1")])
    with rig.connected():
        held = rig.run(batch_pod("job")).containers["main"].resources
    assert (held["quota"], held["limit"]) == (0, 256 << 20)


@given(st.integers(1000, 2**40), st.sampled_from([5000, 50_000, 100_000, 1_000_000]))
def test_rounding_covers_what_a_runtime_tells_systemd(quota, period):
    per_second = quota * 10**6 // period
    told = per_second + -per_second % 10_000
    rounded = rounded_quota_us(quota, period)
    assert max(quota, told * period // 10**6) <= rounded < quota + period // 100
    assert rounded_quota_us(rounded, period) == rounded


CHAINS = st.lists(st.integers(1, 9), min_size=4, max_size=4).map(lambda each: sorted(each, reverse=True))


@given(CHAINS, CHAINS, st.permutations(range(4)))
def test_in_safe_order_no_write_puts_a_child_above_its_parent_or_a_burst_above_its_quota(
    before, after, given_as
):
    places = [("a", "cpu.max"), ("a/b", "cpu.max"), ("a/b/c", "cpu.max"), ("a/b/c", "cpu.max.burst")]
    changes = [Change(*places[at], str(before[at]), str(after[at]), "") for at in given_as]
    for change in in_safe_order(changes):
        before[places.index((change.cgroup, change.name))] = int(change.wanted)
        assert before == sorted(before, reverse=True)


def test_under_crun_the_cgroup_with_the_tasks_has_every_value_and_gets_its_own_back(make_rig):
    rig = make_rig(PROTECTING, oci="crun")
    scope = rig.run(service_pod("web")).cgroups["main"]
    inner = f"{scope}/container"
    rig.host.write(inner, "memory.low", "4096")
    before = rig.host.snapshot()
    rig.state.set_node(NodeFacts(cpu_ratio=Fraction(2)))
    rig.round()
    wanted = PROTECTED | {"cpu.max": "100000 100000"}
    assert [dict(zip(wanted, rig.host.values(each, *wanted), strict=True)) for each in (scope, inner)] == [
        wanted
    ] * 2

    for level in (scope, inner):
        rig.host.write(level, "memory.min", "0")
        row = rig.explain("web")["web/main", "memory.min"]
        assert (row.state, row.actual) == ("Differs", "0")
        assert rig.round() == [(level, "memory.min", PROTECTED["memory.min"])]
    rig.restore()
    assert rig.host.snapshot() == before


def test_under_crun_a_quota_from_the_containers_creation_is_lifted_on_both_levels(make_rig):
    rig = make_rig({}, oci="crun")
    with rig.connected():
        scope = rig.run(batch_pod("job")).cgroups["main"]
    inner = f"{scope}/container"
    assert rig.journal.record.files[inner]["memory.max"].original == "max"
    rig.set_spec(BY_QUOTA)
    rig.round()
    assert [rig.host.read(each, "cpu.max") for each in (scope, inner)] == ["max 100000"] * 2


@pytest.mark.parametrize(
    ("oci", "properties"),
    [("crun", {"CPUQuotaPerSecUSec": 2**64 - 1, "MemorySwapMax": 0}), ("runc-1.4", None)],
)
def test_a_restore_corrects_what_crun_tells_systemd_of_lifted_limits(make_rig, oci, properties):
    rig = make_rig({}, oci=oci)
    with rig.connected():
        scope = rig.run(batch_pod("job")).cgroups["main"]
        rig.round()
    rig.host.write(rig.cgroups.levels(scope)[-1], "memory.swap.max", "0")
    rig.restore()
    assert rig.host.manager.holds.get(scope.rpartition("/")[2]) == properties


@pytest.mark.parametrize("kubelets", ["0", "1"])
def test_a_restore_keeps_whether_an_oom_kill_takes_the_whole_container(make_rig, monkeypatch, kubelets):
    async def deliver_as_runc_and_systemd_do(*arguments):
        await deliver(*arguments)
        rig.host.write(scope, "memory.oom.group", "0")

    rig, deliver = make_rig({}, oci="runc-1.4"), plugin.deliver
    with rig.connected():
        scope = rig.run(batch_pod("job")).cgroups["main"]
        rig.round()
    rig.host.write(scope, "memory.oom.group", kubelets)
    monkeypatch.setattr(plugin, "deliver", deliver_as_runc_and_systemd_do)
    rig.restore()
    assert rig.host.read(scope, "memory.oom.group") == kubelets


@pytest.mark.parametrize(("oci", "weight"), [("runc-1.1", "20"), ("runc-1.4", "59")])
def test_a_missed_container_gets_the_weight_that_its_runtime_would_give(make_rig, oci, weight):
    rig = make_rig({}, oci=oci)
    job, _ = rig.run(batch_pod("job")), rig.run(service_pod("web"))
    with rig.connected():
        rig.round()
    assert rig.host.read(job.cgroups["main"], "cpu.weight") == weight
