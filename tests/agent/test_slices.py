"""What systemd is told of the tiers. The node tests check the call itself on a real systemd."""

import pytest

from cotenant.agent.controllers.cpu_suppression.tier_quota import TierQuota
from cotenant.agent.restore import NotRestored
from cotenant.agent.writing.slices import QUOTA_PAUSE_SECONDS, RECHECK_SECONDS, RETRY_SECONDS
from cotenant.agent.writing.writer import JournaledWriter
from cotenant.linux import systemd
from tests.support.agents import service_pod

MIN_ONLY = {"resourceQOSStrategy": {"lsClass": {"memoryQOS": {"enable": True, "minLimitPercent": 100}}}}
TIER = "kubepods-burstable.slice"
BE_TIER = "kubepods-besteffort.slice"


@pytest.fixture
def protecting(make_rig):
    def make(*, refusal=None, **layout):
        rig = make_rig(MIN_ONLY, **layout)
        rig.host.manager.refusal = refusal
        rig.run(service_pod("web"))
        rig.round()
        return rig, rig.host.manager

    return make


def in_file(rig):
    return int(rig.host.read(rig.host.tiers["burstable"], "memory.min"))


def be_quota(rig):
    return TierQuota(rig.cgroups, JournaledWriter(rig.cgroups, rig.journal))


def suppress(rig, millicores, *, seconds=1.0):
    be_quota(rig).limit(millicores, capacity=8000, floor_us=0)
    rig.round(seconds)


def test_systemd_holds_what_the_files_do_and_is_told_only_of_changes(protecting):
    rig, manager = protecting(above=["kubelet"])
    one_pod = in_file(rig)
    units = ("kubelet.slice", "kubelet-kubepods.slice", "kubelet-kubepods-burstable.slice")
    assert manager.holds == {unit: {"MemoryMin": one_pod} for unit in units}
    rig.round()
    assert manager.calls == len(units)
    rig.run(service_pod("shop"))
    rig.round()
    assert manager.holds == {unit: {"MemoryMin": 2 * one_pod} for unit in units}


@pytest.mark.parametrize("restarted", [False, True])
def test_switching_off_takes_it_back(protecting, restarted):
    rig, manager = protecting()
    if restarted:
        rig.restart()
    rig.set_spec({})
    rig.round()
    assert manager.holds[TIER] == {"MemoryMin": 0}
    assert rig.journal.record.slices == {}


def test_a_restore_takes_it_back_or_says_that_it_could_not(protecting):
    rig, manager = protecting()
    manager.refusal = "it is down"
    with pytest.raises(NotRestored, match=r"systemd may write.*it is down"):
        rig.restore()
    manager.refusal = None
    rig.restart()
    rig.restore()
    assert manager.holds[TIER] == {"MemoryMin": 0}


def test_a_value_that_systemd_has_put_back_is_not_taken_for_anothers(protecting):
    rig, manager = protecting()
    ours, manager.refusal = in_file(rig), "it is down"
    rig.set_spec({})
    rig.round()
    rig.host.write(rig.host.tiers["burstable"], "memory.min", str(ours))
    manager.refusal = None
    rig.round(RETRY_SECONDS)
    assert manager.holds[TIER] == {"MemoryMin": 0}


def test_a_file_that_is_left_to_the_kubelet_keeps_the_kubelets_value(protecting):
    rig, manager = protecting()
    for _ in range(2):
        rig.host.write(rig.host.tiers["burstable"], "memory.min", "4096")
        rig.round(60)
    assert manager.holds[TIER] == {"MemoryMin": in_file(rig)} == {"MemoryMin": 4096}


def test_the_files_are_set_while_systemd_is_down_and_it_is_told_later(protecting):
    rig, manager = protecting(refusal="it is down")
    rig.round()
    assert in_file(rig) > 0
    assert manager.calls == 1
    assert rig.feature("systemd") == ("Conflict", "NotTold")
    assert "systemd refuses: it is down" in rig.workers.reconciler.slices.problem
    manager.refusal = None
    rig.round(RETRY_SECONDS)
    assert manager.holds[TIER] == {"MemoryMin": in_file(rig)}
    assert rig.feature("systemd") is None


@pytest.mark.parametrize("layout", [{"systemd": False}, {"version": 1, "anolis": True}], ids=str)
def test_systemd_is_left_alone_where_it_does_not_write_these_files(protecting, layout):
    rig, manager = protecting(**layout)
    assert in_file(rig) > 0
    assert manager.calls == 0


@pytest.mark.parametrize("version", [1, 2])
def test_systemd_holds_the_quota_at_once_and_its_moves_after_a_pause(protecting, version):
    rig, manager = protecting(version=version, systemd=True)
    suppress(rig, 2500)
    assert manager.holds[BE_TIER] == {"CPUQuotaPerSecUSec": 2_500_000}
    calls = manager.calls
    suppress(rig, 1500)
    assert manager.calls == calls
    suppress(rig, 1000, seconds=QUOTA_PAUSE_SECONDS)
    assert manager.holds[BE_TIER] == {"CPUQuotaPerSecUSec": 1_000_000}
    suppress(rig, 1000, seconds=QUOTA_PAUSE_SECONDS)
    assert manager.calls == calls + 1


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("by_restore", [False, True])
def test_the_quota_is_taken_back_with_no_pause(protecting, version, by_restore):
    rig, manager = protecting(version=version, systemd=True)
    suppress(rig, 2500)
    if by_restore:
        rig.restore()
    else:
        be_quota(rig).undo()
        rig.round()
    assert manager.holds[BE_TIER] == {"CPUQuotaPerSecUSec": systemd.INFINITY}
    assert rig.host.tiers["besteffort"] not in rig.journal.record.slices


def test_an_older_quota_that_systemd_has_put_back_does_not_outlive_the_undo(protecting):
    rig, manager = protecting()
    suppress(rig, 2500)
    manager.refusal = "it is down"
    suppress(rig, 1000, seconds=QUOTA_PAUSE_SECONDS)
    be_quota(rig).undo()
    rig.host.write(rig.host.tiers["besteffort"], "cpu.max", "250000 100000")
    manager.refusal = None
    rig.round(RETRY_SECONDS)
    assert manager.holds[BE_TIER] == {"CPUQuotaPerSecUSec": systemd.INFINITY}


def test_what_systemd_resets_when_it_is_told_is_back_in_the_same_round(protecting):
    rig, manager = protecting()
    ours = in_file(rig)
    manager.on_set = lambda: rig.host.write(rig.host.tiers["burstable"], "memory.min", "0")
    suppress(rig, 2500)
    assert in_file(rig) == ours


def test_what_systemd_has_lost_is_told_again_and_shows_until_a_check_passes(protecting):
    rig, manager = protecting()
    suppress(rig, 2500)
    held, calls = {unit: dict(values) for unit, values in manager.holds.items()}, manager.calls
    rig.round(RECHECK_SECONDS)
    assert (manager.calls, rig.feature("systemd")) == (calls, None)

    del manager.holds[BE_TIER]
    manager.holds[TIER]["MemoryMin"] = 4096
    rig.round(RECHECK_SECONDS)
    assert (manager.holds, manager.calls) == (held, calls + 2)
    assert rig.feature("systemd") == ("Conflict", "Forgotten")
    assert rig.workers.reconciler.slices.forgotten == {
        f"MemoryMin of {TIER}",
        f"CPUQuotaPerSecUSec of {BE_TIER}",
    }
    rig.round(RECHECK_SECONDS)
    assert rig.feature("systemd") is None


def test_a_systemd_that_goes_away_shows_although_nothing_has_changed(protecting):
    rig, manager = protecting()
    manager.stop()
    rig.round(RECHECK_SECONDS)
    assert rig.feature("systemd") == ("Conflict", "NotTold")
    manager.start()
    rig.round(RETRY_SECONDS)
    assert rig.feature("systemd") is None


def test_a_socket_that_never_was_there_shows_and_leaves_nothing_to_take_back(make_rig):
    rig = make_rig(MIN_ONLY)
    rig.host.manager.stop()
    rig.run(service_pod("web"))
    rig.round()
    assert rig.feature("systemd") == ("Conflict", "NotTold")
    rig.restore()
    assert in_file(rig) == 0


def test_systemd_gets_a_quota_that_it_can_store_whole(protecting):
    rig, manager = protecting()
    suppress(rig, 2501)
    assert manager.holds[BE_TIER] == {"CPUQuotaPerSecUSec": 2_510_000}


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        pytest.param(b"x" * 16, "no D-Bus message", id="another protocol"),
        pytest.param(b"l\2\0\1" + b"\xff" * 4 + bytes(8), "above the limit", id="too long"),
        pytest.param(b"l\2\0\1" + bytes(12), "no 64-bit number", id="no value"),
    ],
)
def test_an_answer_that_cannot_be_read_is_an_error_like_any_other(make_rig, answer, told):
    manager = make_rig({}).host.manager
    manager._answer = lambda start, stream: answer
    with pytest.raises(OSError, match=told):
        systemd.slice_properties(manager.path, TIER, ["MemoryMin"])
