import pytest

from e2e.support import expected, release, workloads
from e2e.support.cluster import execute, kubectl, settles

pytestmark = [
    pytest.mark.needs("core scheduling"),
    pytest.mark.varies_with("cgroup v1", "crun", "containerd 1"),
]
GROUP = "koordinator.sh/core-sched-group-id"
POLICY = "koordinator.sh/core-sched-policy"


def test_each_class_shares_one_cookie_whether_its_pods_are_older_than_the_agent_or_not(node, baseline):
    assert baseline.reading.cookies("old-service", "old-job") == {0}
    settles(lambda: expected.assert_one_cookie_per_class(node.read()))
    assert release.states("coreScheduling") == ("Enforced",)


@pytest.mark.parametrize(("pod", "container"), [("service", "main"), ("job", "init"), ("job", "main")])
def test_a_container_has_its_cookie_from_the_start(pod, container):
    assert int(workloads.started_with(kubectl("logs", pod, "-c", container))["cookie"]) != 0


def test_an_exec_process_gets_the_cookie_at_the_next_scan(node):
    wait = 'for _ in $(seq 120); do [ "$(probe cookies $$)" != "$$ 0" ] && break; sleep 1; done'
    cookie = execute("service", f"{wait}; probe cookies $$").split()[1]
    assert {int(cookie)} == node.read().cookies("old-service") != {0}


def test_the_agent_has_no_cookie(node):
    assert node.read().cookies(release.pod_of("agent")["metadata"]["name"]) == {0}


def test_labels_move_running_pods_between_groups(node, all_is_right):
    def label(pod, *labels):
        kubectl("label", "pod", pod, "--overwrite", *labels)

    def becomes(condition):
        def check():
            reading = node.read()
            one, other, jobs = (reading.cookies(pod) for pod in ("service", "old-service", "job"))
            assert len(one) == len(other) == 1
            assert condition(*one, *other), (one, other)
            assert jobs == job_cookies

        settles(check)

    job_cookies = all_is_right().cookies("job")
    try:
        label("service", f"{GROUP}=shop")
        becomes(lambda one, other: len({one, other, 0}) == 3)
        label("old-service", f"{GROUP}=shop")
        becomes(lambda one, other: one == other != 0)
        label("service", f"{POLICY}=exclusive")
        becomes(lambda one, other: len({one, other, 0}) == 3)
        label("service", f"{POLICY}=none")
        becomes(lambda one, other: one == 0 != other)
    finally:
        for pod in expected.SERVICES:
            label(pod, f"{GROUP}-", f"{POLICY}-")
    all_is_right()
