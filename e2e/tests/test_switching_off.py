import pytest

from e2e.support import expected, release
from e2e.support.cluster import settles
from e2e.support.expected import JOBS, SERVICES
from tests.support.waiting import holds


@pytest.mark.varies_with("cgroup v1", "crun", "containerd 1")
def test_every_file_and_cookie_is_as_it_was_before(node, baseline, all_is_right, configure):
    def as_before():
        reading = node.read()
        assert baseline.differences(reading, *SERVICES) == {}
        assert reading.cookies(*SERVICES, *JOBS) <= {0}
        for pod in JOBS:
            expected.assert_job_limits(reading, pod)  # These have no switch.
            main = f"{pod}/main"
            assert reading.values(main, "memory.low") == baseline.reading.values("old-job/main", "memory.low")
        return True

    all_is_right()
    configure({})
    settles(as_before)
    # systemd remembers what a container was created with, and writes it again when it reloads.
    node.run("systemctl daemon-reload")
    settles(as_before)
    holds(as_before, seconds=10, interval=2)
    assert not release.features().keys() & {"memoryProtection", "memoryThrottling", "coreScheduling"}

    configure(release.FEATURES_ON)
    all_is_right()


@pytest.mark.varies_with("cgroup v1")
def test_status_says_what_this_kernel_makes_of_memory_qos(all_is_right):
    names = ("memoryProtection", "memoryThrottling", "wmarkRatio", "wmarkMinAdj")
    wanted = (
        ("Enforced", "Enforced", "Emulated", "Emulated") if all_is_right().is_v2 else ("Unsupported",) * 4
    )

    def reported():
        assert release.states(*names) == wanted
        assert all(release.features()[name]["reason"] for name in names)

    settles(reported)
