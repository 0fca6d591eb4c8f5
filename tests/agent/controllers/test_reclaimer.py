"""The emulated watermarks. The fixture's memory.reclaim frees what it is asked for, unless a test says otherwise."""

import errno

import pytest

from tests.support.agents import batch_pod, service_pod

MIB = 1 << 20
LIMITED = {"requests": {"memory": "500Mi"}, "limits": {"memory": "1000Mi"}}


def spec(**fields):
    block = {"memoryQOS": {"enable": True, **fields}}
    return {"resourceQOSStrategy": {"lsClass": block, "beClass": block}}


def fill(rig, cgroup, *, used, cache):
    rig.host.write(cgroup, "memory.current", used * MIB)
    rig.host.write(cgroup, "memory.stat", f"anon 1\nactive_file 0\ninactive_file {cache * MIB}")


def reclaim(rig, *, seconds, refuse=lambda text: 0):
    """Return the cgroup and the MiB of each write to memory.reclaim."""
    asked = []

    def write(cgroup, name, text):
        assert name == "memory.reclaim"
        amount = int(text.split()[0])
        asked.append((cgroup, amount / MIB))
        if code := refuse(text):
            raise OSError(code, "refused")
        rig.host.write(cgroup, "memory.current", int(rig.host.read(cgroup, "memory.current")) - amount)
        return True

    rig.round()
    rig.cgroups.write, end = write, rig.now + seconds
    while rig.now < end:
        rig.now += rig.step("reclaim").pause
    return asked


@pytest.mark.parametrize(
    ("fields", "used", "pieces"),
    [
        pytest.param({}, 950, [], id="nothing up to the mark"),
        pytest.param({}, 990, [16, 16, 10], id="in pieces, down to scale/10000 below the mark"),
        pytest.param({"wmarkRatio": 0}, 990, [], id="ratio 0 is off"),
        pytest.param({"wmarkRatio": 40, "minLimitPercent": 100}, 510, [10], id="never below the protection"),
        pytest.param(
            {"wmarkRatio": 80, "throttlingPercent": 50}, 610, [11.5], id="a lower memory.high counts"
        ),
    ],
)
def test_a_container_above_its_mark_gives_cache_back(make_rig, fields, used, pieces):
    rig = make_rig(spec(**fields))
    container = rig.run(service_pod("web", resources=LIMITED)).cgroups["main"]
    fill(rig, container, used=used, cache=400)
    assert reclaim(rig, seconds=3) == [(container, piece) for piece in pieces]


@pytest.mark.parametrize("why", ["no cache", "no limit", "the kernel does it"])
def test_nothing_is_asked_where_it_makes_no_sense(make_rig, why):
    rig = make_rig(spec(), anolis=why == "the kernel does it")
    resources = {"requests": {"memory": "1Mi"}} if why == "no limit" else LIMITED
    container = rig.run(service_pod("web", resources=resources)).cgroups["main"]
    fill(rig, container, used=990, cache=0 if why == "no cache" else 400)
    assert reclaim(rig, seconds=3) == []


def test_a_kernel_that_falls_short_is_asked_ever_less_often(make_rig):
    rig = make_rig(spec())
    fill(rig, rig.run(service_pod("web", resources=LIMITED)).cgroups["main"], used=990, cache=400)
    assert len(reclaim(rig, seconds=30, refuse=lambda text: errno.EAGAIN)) == 5  # At 0, 1, 3, 7 and 15 s.


def test_a_kernel_without_the_swappiness_argument_is_asked_without_it(make_rig):
    rig = make_rig(spec())
    container = rig.run(service_pod("web", resources=LIMITED)).cgroups["main"]
    fill(rig, container, used=990, cache=400)
    reclaim(rig, seconds=3, refuse=lambda text: errno.EINVAL * ("swappiness" in text))
    assert int(rig.host.read(container, "memory.current")) == 948 * MIB


def test_reclaim_stops_while_the_container_waits_for_memory(make_rig):
    rig = make_rig(spec())
    container = rig.run(service_pod("web", resources=LIMITED)).cgroups["main"]
    rig.round()
    for second in range(5):
        fill(rig, container, used=990, cache=400)
        rig.host.write(container, "memory.pressure", f"some avg10=0.00 total={second * 500_000}")
        rig.writes.clear()
        rig.now += 1.01
        rig.step("reclaim")
        assert bool(rig.writes) == (second == 0)


@pytest.mark.parametrize(("free_pages", "mibs"), [(8000, []), (8000 - 2560, [10])])
def test_a_node_that_runs_short_takes_from_batch_pods_alone(make_rig, free_pages, mibs):
    rig = make_rig(spec(wmarkRatio=0))
    web, job = rig.run(service_pod("web")), rig.run(batch_pod("job"))
    for running in (web, job):
        fill(rig, running.cgroup, used=200, cache=100)
    # The four zones' high marks are 6000 pages, and 2000 above their min marks.
    rig.host.write_proc("meminfo", f"MemFree: {free_pages * 4} kB")
    assert reclaim(rig, seconds=0.5) == [(job.cgroup, each) for each in mibs]
