"""Cookies, against a stand-in for the kernel's prctl."""

import errno
import itertools
import json
from collections import defaultdict
from pathlib import Path

import pytest

from cotenant.agent.controllers.core_sched import RESCAN_SECONDS, Groups
from tests.support.agents import batch_pod, service_pod

CASES = json.loads((Path(__file__).parents[2] / "cases/core-sched.json").read_text())
ON = {"cpuQOS": {"enable": True}}
CORE_SCHED = {"resourceQOSStrategy": {"policies": {"cpuPolicy": "coreSched"}, "lsClass": ON, "beClass": ON}}
GROUP_ID = "koordinator.sh/core-sched-group-id"
PIDS = itertools.count(5_000_000)  # Above every real one.


def spawn(rig, running):
    pid, cgroup = next(PIDS), next(iter(running.cgroups.values()))
    rig.kernel.cookies[pid] = 0
    rig.host.write(cgroup, "cgroup.procs", f"{rig.host.read(cgroup, 'cgroup.procs')}\n{pid}")
    return pid


def rescan(rig, *pids):
    rig.round(RESCAN_SECONDS)
    assert rig.kernel(0, 0, 0) == 0, "the round's thread has kept a cookie"
    return [rig.kernel.cookies[pid] for pid in pids]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_conformance(make_rig, case):
    rig = make_rig(case["input"]["nodeSLO"], allow_cpu_idle=True)
    pids = {pod["metadata"]["name"]: spawn(rig, rig.run(pod)) for pod in case["input"]["pods"]}
    members = defaultdict(list)
    for name, cookie in sorted(zip(pids, rescan(rig, *pids.values()), strict=True)):
        members[cookie].append(name)
    assert members.pop(0, []) == sorted(case["expected"]["none"])
    assert sorted(members.values()) == sorted(case["expected"]["groups"])
    for tier, values in case["expected"].get("qos", {}).items():
        assert rig.host.values(rig.host.tiers[tier], *values) == tuple(values.values())


def test_a_late_process_joins_and_a_new_agent_adopts_the_cookie(make_rig):
    rig = make_rig(CORE_SCHED)
    web = rig.run(service_pod("web"))
    first = spawn(rig, web)
    [cookie] = rescan(rig, first)
    rig.restart()
    assert rescan(rig, first, spawn(rig, web), spawn(rig, rig.run(service_pod("api")))) == [cookie] * 3
    assert cookie


def test_a_container_joins_at_its_start_with_no_round(make_rig):
    rig = make_rig(CORE_SCHED)
    [cookie] = rescan(rig, spawn(rig, rig.run(service_pod("web"))))
    api = rig.run(service_pod("api"))
    pid = spawn(rig, api)
    rig.controller(Groups).cookies.join(api.cgroup, "-expeller")
    assert rig.kernel.cookies[pid] == cookie


def test_a_label_that_changed_while_the_agent_was_away_parts_the_groups(make_rig):
    rig = make_rig(CORE_SCHED)
    pod = service_pod("api")
    api = rig.run(pod)
    pids = spawn(rig, api), spawn(rig, rig.run(service_pod("web")))
    assert len(set(rescan(rig, *pids))) == 1
    pod["metadata"]["labels"] = {GROUP_ID: "apart"}
    rig.change(pod, api)
    rig.restart()
    assert len(set(rescan(rig, *pids)) - {0}) == 2


def test_a_reused_pid_does_not_lend_another_groups_cookie(make_rig):
    rig = make_rig(CORE_SCHED)
    holder, batch = spawn(rig, rig.run(service_pod("web"))), spawn(rig, rig.run(batch_pod("job")))
    _, batch_cookie = rescan(rig, holder, batch)
    rig.kernel.cookies[holder] = batch_cookie
    api = rig.run(service_pod("api"))
    pid = spawn(rig, api)
    rig.controller(Groups).cookies.join(api.cgroup, "-expeller")
    assert rig.kernel.cookies[pid] not in (0, batch_cookie)


def test_switching_off_and_restoring_clear_only_our_cookies(make_rig):
    rig = make_rig(CORE_SCHED)
    web, job = spawn(rig, rig.run(service_pod("web"))), spawn(rig, rig.run(batch_pod("job")))
    system = spawn(rig, rig.run(service_pod("dns", labels={"koordinator.sh/qosClass": "SYSTEM"})))
    rig.kernel.cookies[system] = 7
    _, batch_cookie = rescan(rig, web, job)
    rig.set_spec({"resourceQOSStrategy": CORE_SCHED["resourceQOSStrategy"] | {"lsClass": {}}})
    rig.restart()
    assert rescan(rig, web, job, system) == [0, batch_cookie, 7]

    rig.restore()
    assert [rig.kernel.cookies[pid] for pid in (web, job, system)] == [0, 0, 7]


@pytest.mark.parametrize(
    ("code", "reason"),
    [(errno.EINVAL, "KernelLacksSchedCore"), (errno.ENODEV, "NoSMT"), (errno.EPERM, "PrctlRefused")],
)
def test_support_is_probed_with_the_prctl_itself(make_rig, code, reason):
    rig = make_rig(CORE_SCHED)
    rig.kernel.errno = code
    rig.restart()
    rig.round()
    assert rig.feature("coreScheduling") == ("Unsupported", reason)


def test_a_process_that_cannot_be_reached_shows_in_the_status(make_rig):
    rig = make_rig(CORE_SCHED)
    web = rig.run(service_pod("web"))
    rig.kernel.forbidden.add(spawn(rig, web))
    assert rescan(rig, spawn(rig, web)) != [0]
    assert rig.feature("coreScheduling") == ("Unsupported", "AssignmentFailed")
    rig.kernel.forbidden.clear()
    rescan(rig)
    assert rig.feature("coreScheduling") == ("Enforced", "Applied")


@pytest.mark.parametrize("allowed", [True, False])
def test_cpu_idle_needs_the_charts_consent_and_its_weight_comes_back(make_rig, allowed):
    idle = {"beClass": {"cpuQOS": {"enable": True, "schedIdle": 1}}}
    rig = make_rig({"resourceQOSStrategy": CORE_SCHED["resourceQOSStrategy"] | idle}, allow_cpu_idle=allowed)
    tier = rig.host.tiers["besteffort"]
    assert rig.round() == ([(tier, "cpu.idle", "1")] if allowed else [])
    assert rig.feature("schedIdle") == (("Enforced", "Applied") if allowed else ("Unsupported", "NotAllowed"))
    rig.set_spec({})
    assert rig.round() == ([(tier, "cpu.idle", "0"), (tier, "cpu.shares", "1")] if allowed else [])


def test_an_agent_that_stops_leaves_no_idle_tier_and_the_next_sets_it_again(make_rig):
    idle = {"beClass": {"cpuQOS": {"enable": True, "schedIdle": 1}}}
    rig = make_rig({"resourceQOSStrategy": CORE_SCHED["resourceQOSStrategy"] | idle}, allow_cpu_idle=True)
    tier = rig.host.tiers["besteffort"]
    rig.run(batch_pod("job"))
    rig.round()
    rig.writes.clear()
    rig.workers.reconciler.leave()
    assert rig.writes == [(tier, "cpu.idle", "0"), (tier, "cpu.shares", "1")]
    rig.restart()
    assert rig.round() == [(tier, "cpu.idle", "1")]
