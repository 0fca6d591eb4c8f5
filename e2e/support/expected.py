"""What the kernel must hold for `workloads.service` and `workloads.job` under `release.FEATURES_ON`.

The figures are worked out here, and share no code with the agent.
"""

from e2e.support.node import Reading

MIB = 1 << 20
PAGE = 4096
PROTECTION = ("memory.min", "memory.low", "memory.high")
SERVICES = ("old-service", "service")
JOBS = ("old-job", "job")

# runc before 1.3.2 maps shares to weight by a line, and later ones by a curve.
WEIGHTS = {512: ("20", "59"), 1024: ("39", "100"), 2048: ("79", "174"), 2304: ("88", "191")}
# Shares, quota and memory. The pod has max(init, sidecar + main) of each resource, plus the overhead.
JOB_LIMITS = {
    "": (2304, 225000, 224 * MIB),
    "/main": (1024, 100000, 128 * MIB),
    "/sidecar": (512, 50000, 64 * MIB),
}


def assert_limits(files: dict[str, str], shares: int, quota: int, memory: int) -> None:
    if "cpu.max" in files:
        assert (files["cpu.max"], files["memory.max"]) == (f"{quota} 100000", str(memory))
        assert files["cpu.weight"] in WEIGHTS[shares]
    else:
        found = [files[name] for name in ("cpu.shares", "cpu.cfs_quota_us", "memory.limit_in_bytes")]
        assert found == [str(shares), str(quota), str(memory)]


def assert_job_limits(reading: Reading, pod: str) -> None:
    for part, limits in JOB_LIMITS.items():
        assert_limits(reading.files[pod + part], *limits)


def assert_service_protection(reading: Reading, pod: str) -> None:
    # 50% and 75% of 64 MiB. High is 64 MiB + 80% of the way to 128 MiB, rounded down to a page.
    assert reading.values(f"{pod}/main", *PROTECTION) == ("33554432", "50331648", "120795136")
    assert reading.values(pod, *PROTECTION) == ("33554432", "50331648", "max")


def assert_job_protection(reading: Reading, pod: str) -> None:
    assert reading.values(f"{pod}/main", *PROTECTION) == ("0", "33554432", "max")  # 25% of 128 MiB.


def assert_tiers_cover_their_pods(reading: Reading) -> None:
    for tier, name in (
        ("kubepods", "memory.min"),
        ("kubepods", "memory.low"),
        ("burstable", "memory.min"),
        ("burstable", "memory.low"),
        ("besteffort", "memory.low"),
    ):
        pods = [int(reading.files[pod][name]) for pod in reading.pods_in(tier)]
        # The kernel rounds each pod's figure down to a page.
        assert 0 < sum(pods) <= int(reading.files[tier][name]) <= sum(pods) + PAGE * len(pods), (tier, name)


def assert_one_cookie_per_class(reading: Reading) -> None:
    services, jobs = reading.cookies(*SERVICES), reading.cookies(*JOBS)
    assert (len(services), len(jobs)) == (1, 1), (services, jobs)
    assert len(services | jobs | {0}) == 3, (services, jobs)


def assert_pods_are_right(reading: Reading, *, cookies: bool) -> None:
    for pod in JOBS:
        assert_job_limits(reading, pod)
    if reading.is_v2:
        for pod in SERVICES:
            assert_service_protection(reading, pod)
        for pod in JOBS:
            assert_job_protection(reading, pod)
    if cookies:
        assert_one_cookie_per_class(reading)


def assert_all_is_right(reading: Reading, *, cookies: bool) -> None:
    assert_pods_are_right(reading, cookies=cookies)
    if reading.is_v2:
        assert_tiers_cover_their_pods(reading)
