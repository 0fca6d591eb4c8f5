import pytest

from cotenant.policy.members import summary
from cotenant.policy.members.summary import BoundPod, Node, Totals, node_share, pod_share


def figures(*shares):
    totals = Totals()
    for number, share in enumerate(shares):
        totals.change(str(number), None, share)
    return totals.summary().figures


def running(**requests):
    return pod_share(phase="Running", bound=True, requests=requests)


def test_an_empty_cluster_has_no_counts_and_no_sums():
    phases = dict.fromkeys(("total", "pending", "running", "succeeded", "failed", "unknown"), 0)
    assert figures() == {"nodeSummary": {}, "resourceSummary": {}, "podSummary": phases}


@pytest.mark.parametrize(
    ("name", "thousandths", "text"),
    [
        pytest.param("cpu", 1500, "1500m", id="cpu keeps its milli-cores"),
        pytest.param("memory", 2**30 * 1000, "1Gi", id="memory is binary where that is exact"),
        pytest.param("memory", 1025_000, "1025", id="and plain where it is not"),
        pytest.param("hugepages-2Mi", 2**22 * 1000, "4Mi", id="hugepages are binary"),
        pytest.param("kubernetes.io/batch-memory", 2**30 * 1000, "1073741824", id="other names are decimal"),
        pytest.param("attachable-volumes-ebs", 1, "1", id="a fraction of anything else rounds up"),
        pytest.param("storage", 1000, None, id="a name that the scheduler ignores is left out"),
        pytest.param("cpu", 0, None, id="zero is left out"),
    ],
)
def test_a_request_is_shown(name, thousandths, text):
    assert figures(running(**{name: thousandths}))["resourceSummary"]["allocated"].get(name) == text


def test_a_zero_of_a_node_stays_until_its_last_node_goes():
    totals, share = Totals(), node_share(ready=True, allocatable={"hugepages-1Gi": 0})
    totals.change("a", None, share)
    totals.change("b", None, share)
    totals.change("a", share, None)
    assert totals.summary().figures["resourceSummary"] == {"allocatable": {"hugepages-1Gi": "0"}}
    totals.change("b", share, None)
    assert totals.summary().figures["resourceSummary"] == {}


def test_the_pods_are_gone_through_only_when_a_node_opens_or_closes():
    def node(cpu, *, schedulable):
        return Node(node_share(ready=True, allocatable={"cpu": cpu}), "uid", schedulable)

    def put(key, record):
        totals.change(key, records.get(key), record)
        records[key] = record

    def room():
        figures = totals.summary(lambda: passes.append(1) or records.values()).figures["schedulableSummary"]
        return [figures.get(total, {}).get("cpu") for total in ("allocated", "allocatable")], len(passes)

    totals, records, passes = Totals(), {}, []
    put("open", node(8000, schedulable=True))
    put("cordoned", node(4000, schedulable=False))
    assert room() == ([None, "8"], 1)
    for name, cpu in (("open", 1000), ("cordoned", 2000), ("gone", 4000)):
        put(f"default/on-{name}", BoundPod(running(cpu=cpu), hash(name)))
    put("open", node(9000, schedulable=True))
    put("cordoned", node(5000, schedulable=False))
    assert room() == (["1", "9"], 1)
    put("cordoned", node(5000, schedulable=True))
    assert room() == (["3", "14"], 2)


def test_invented_names_do_not_push_out_what_nodes_offer():
    invented = running(**{f"a.example/{number}": 1000 for number in range(200)})
    node = node_share(ready=True, allocatable={"z.example/gpu": 8000})
    shown = figures(node, invented, invented, running(**{"z.example/gpu": 1000, "memory": 1000}))
    allocated = shown["resourceSummary"]["allocated"]
    assert len(allocated) == 128
    assert {"z.example/gpu", "memory", "pods"} <= allocated.keys()


def test_the_largest_cluster_that_kubernetes_supports_fits_even_if_no_two_pods_are_alike():
    totals = Totals()
    for number in range(150_000):
        totals.change(f"a-namespace/a-workload-7d9f8b6c5d-{number}", None, running(cpu=number, memory=1000))
    assert totals.excess() is None


@pytest.mark.parametrize(
    ("limit", "value", "told"), [("MAX_HELD_BYTES", 5000, "MiB"), ("MAX_NAMES_HELD", 10, "resource names")]
)
def test_a_limit_is_passed_and_room_comes_back(monkeypatch, limit, value, told):
    monkeypatch.setattr(summary, limit, value)
    totals, shares = Totals(), {str(number): running(**{f"a.example/{number}": 1000}) for number in range(20)}
    for _ in range(50):
        for key, share in shares.items():
            totals.change(key, None, share)
        assert told in totals.excess()
        for key, share in shares.items():
            totals.change(key, share, None)
        assert totals.excess() is None
