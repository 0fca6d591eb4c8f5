import pytest

from cotenant.api.batch_spec import BatchFigures, BatchSpec
from cotenant.policy.batch import batch_requests, overhead_figures, pod_figures
from cotenant.policy.kata import is_kata_handler, sandbox_annotations
from tests.webhook.pods import CPU, MEMORY, PERIOD, QUOTA, VM_MEMORY, container, pod

MID_CPU = "kubernetes.io/mid-cpu"
MAIN = container("main", {CPU: "1000"})
SETUP = container("setup", {CPU: "2000"})
SIDECAR = container("proxy", {CPU: "500"}, restartPolicy="Always")


@pytest.mark.parametrize(
    ("containers", "init", "request_and_limit"),
    [
        pytest.param([MAIN], [SIDECAR], (1500, 1500), id="a sidecar adds"),
        pytest.param([MAIN], [SETUP, SIDECAR], (2000, 2000), id="an init container runs alone"),
        pytest.param([MAIN], [SIDECAR, SETUP], (2500, 2500), id="or beside an earlier sidecar"),
        pytest.param([MAIN, container("b", requests={CPU: "200"})], [], (1200, None), id="one has no limit"),
        pytest.param([MAIN, container("plain")], [], (1000, None), id="nor has one with no resources"),
        pytest.param([container("plain")], [SETUP], (2000, None), id="an init container caps no other"),
        pytest.param([MAIN], [container("plain")], (1000, None), id="an init container with no limit"),
        pytest.param([MAIN, container("b", {"cpu": "2"})], [], (3000, 3000), id="an ordinary limit adds"),
        pytest.param([container("b", {CPU: "500", "cpu": "2"})], [], (500, 500), id="the batch one wins"),
        pytest.param([MAIN, container("b", {MID_CPU: "500"})], [], (1500, 1500), id="a mid limit adds"),
        pytest.param([container("plain")], [], (0, None), id="no batch container"),
    ],
)
def test_pod_figures(containers, init, request_and_limit):
    figures = pod_figures(BatchSpec.from_pod(pod(*containers, initContainers=init)))
    assert (figures.cpu_request, figures.cpu_limit) == request_and_limit


@pytest.mark.parametrize(("own", "limit"), [("4", 4000), ("500m", 1000)])
def test_a_pod_level_limit_stands_unless_a_container_needs_more(own, limit):
    spec = BatchSpec.from_pod(pod(MAIN, container("plain"), resources={"limits": {"cpu": own}}))
    assert pod_figures(spec).cpu_limit == limit


def test_batch_requests_count_nothing_else():
    spec = BatchSpec.from_pod(pod(MAIN, container("b", {"cpu": "2", "memory": "1Gi", MID_CPU: "500"})))
    assert batch_requests(spec) == BatchFigures(cpu_request=1000)


@pytest.mark.parametrize(
    ("containers", "init", "size"),
    [
        pytest.param(
            [{CPU: "4k", MEMORY: "400"}, {"cpu": "1", "memory": "100"}], [], ("500000", "500"), id="adds"
        ),
        pytest.param([{CPU: "4k", MEMORY: "400"}, {}], [], ("400000", "400"), id="lives in the base"),
        pytest.param([{}], [{CPU: "50", MEMORY: "32"}], (None, None), id="is not sized by an init container"),
    ],
)
def test_in_a_vm_a_container_without_batch_resources(containers, init, size):
    regular, first = (
        [container(f"{kind}{n}", each) for n, each in enumerate(part)]
        for kind, part in (("c", containers), ("i", init))
    )
    found = sandbox_annotations(BatchSpec.from_pod(pod(*regular, initContainers=first)))
    assert (found.get(QUOTA), found.get(VM_MEMORY)) == size


def test_native_overhead_counts_in_millicores():
    spec = BatchSpec.from_pod(pod(MAIN, overhead={"cpu": "250m", "memory": "1Mi"}))
    assert overhead_figures(spec) == BatchFigures(250, 250, 1048576, 1048576)


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        pytest.param(
            {CPU: "4k", MEMORY: "4Gi"},
            {PERIOD: "100000", QUOTA: "400000", VM_MEMORY: "4294967296"},
            id="the limits, without overhead",
        ),
        pytest.param(
            {CPU: "1", MEMORY: "1"}, {PERIOD: "100000", QUOTA: "1000", VM_MEMORY: "1"}, id="least quota"
        ),
        pytest.param({MEMORY: "1Gi"}, {VM_MEMORY: "1073741824"}, id="an unlimited figure is left out"),
        pytest.param({CPU: "4k"}, {}, id="CPU alone would boot a VM with no memory"),
        pytest.param({}, {}, id="requests size nothing"),
    ],
)
def test_sandbox_size(limits, expected):
    worker = container(limits=limits, requests={CPU: "1", MEMORY: "1"})
    spec = BatchSpec.from_pod(pod(worker, overhead={"cpu": "250m", "memory": "320Mi"}))
    assert sandbox_annotations(spec) == expected


def test_a_kata_handler_starts_with_kata_or_is_listed():
    handlers = ["kata", "kata-qemu", "rund", "runc", "my-kata", None]
    assert [each for each in handlers if is_kata_handler(each, ["rund"])] == ["kata", "kata-qemu", "rund"]
