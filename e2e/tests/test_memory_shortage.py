"""When memory runs short, BE pods pay, with the control plane or without it."""

import re

import pytest

from e2e.support import load, release, workloads
from e2e.support.cluster import annotate, equals, execute, get, kubectl, run_of, settles
from e2e.support.load import THRESHOLDS
from tests.support.waiting import holds

pytestmark = [pytest.mark.needs("a kernel of its own"), pytest.mark.usefixtures("quiet_node")]


def exists(pod):
    return bool(get("pods", f"--field-selector=metadata.name={pod}")["items"])


def test_page_cache_counts_as_used_once_memory_min_protects_it(node, start):
    main = workloads.container("main", {"requests": {"memory": "768Mi"}})
    start(workloads.pod("cacher", main), workloads.batch_pod("victim", 100, "64Mi", "exec probe hold 8"))
    threshold = load.memory_percent(node) + 8
    with load.running("cacher", "reread /tmp/file 768 0"):  # 19% of the node.
        equals(lambda: "pass" in execute("cacher", "cat /tmp/load"), True)

    with load.strategy(THRESHOLDS, {"enable": True, "memoryEvictThresholdPercent": threshold}):
        equals(lambda: release.verdict("BEMemoryEvict"), ("Enforced", "Watching"))
        holds(lambda: exists("victim"), seconds=8, interval=2)
        annotate("cacher", "koordinator.sh/memoryQOS", {"policy": "auto", "minLimitPercent": 100})
        equals(lambda: exists("victim"), False)


@pytest.mark.varies_with("cgroup v1")
@pytest.mark.only_with("the systemd driver")
def test_without_the_api_server_a_growing_be_pod_dies_in_its_own_cgroup(node, start):
    def kills():
        return re.findall(r"oom-kill:constraint=(\w+).*task_memcg=([^,]+)", node.run("dmesg"))

    # The kernel's own choice would be the largest of the BestEffort pods, which is this service.
    plain = workloads.pod("plain", workloads.container("main", {}, "exec probe hold 1700"))
    wait = "until [ -e /tmp/go ]; do sleep 1; done; exec probe grow 25"
    main = workloads.container("main", {}, wait)
    start(plain, workloads.pod("grower", main, labels=workloads.BATCH_LABELS, restartPolicy="Never"))
    equals(lambda: "holding" in kubectl("logs", "plain"), True)
    grower, earlier = node.first_process("grower/main"), len(kills())
    folder = node.read().paths["grower"].rpartition("/")[2]
    before = {pod: run_of(pod) for pod in ("plain", "service")}

    threshold = load.memory_percent(node) + 5
    with load.strategy(THRESHOLDS, {"enable": True, "memoryEvictThresholdPercent": threshold}):
        equals(lambda: release.verdict("BEMemoryEvict"), ("Enforced", "Watching"))
        node.stop_api_server()
        try:
            node.run(f"touch /proc/{grower}/root/tmp/go")
            equals(lambda: len(kills()) > earlier, True, timeout=300)
        finally:
            node.start_api_server()
            settles(lambda: kubectl("get", "--raw", "/readyz"))

    assert {(cause, folder in cgroup) for cause, cgroup in kills()[earlier:]} == {("CONSTRAINT_MEMCG", True)}
    equals(lambda: run_of("grower"), ("Failed", 0))
    assert {pod: run_of(pod) for pod in before} == before
