import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.policy.qos import declared_priority, effective_qos, kube_class
from cotenant.policy.requests import pod_requests, pod_totals, resized_pod_level


def container(cpu, **more):
    return {"resources": {"requests": {"cpu": cpu}}, **more}


@pytest.mark.parametrize(
    ("spec", "cpu"),
    [
        pytest.param({"initContainers": [container("1", restartPolicy="Always")]}, 3, id="a sidecar adds"),
        pytest.param(
            {"initContainers": [container("5"), container("1", restartPolicy="Always")]},
            5,
            id="not to an earlier init",
        ),
        pytest.param(
            {"initContainers": [container("1", restartPolicy="Always"), container("5")]},
            6,
            id="but to a later one",
        ),
        pytest.param(
            {**container("8"), "overhead": {"cpu": "1"}},
            9,
            id="the pod's own request replaces, and overhead adds",
        ),
    ],
)
def test_pod_requests(spec, cpu):
    assert pod_requests({"containers": [container("1500m"), container("500m")], **spec}) == {"cpu": cpu}


@given(st.lists(st.integers(0, 99), min_size=1), st.lists(st.tuples(st.integers(0, 99), st.booleans())))
def test_the_total_is_the_peak_of_a_simulated_start(containers, inits):
    running, peak = [], 0
    for amount, sidecar in [*inits, *((amount, True) for amount in containers)]:
        running.append(amount)
        peak = max(peak, sum(running))
        if not sidecar:
            running.pop()
    totals = pod_totals(
        containers=[{"x": n} for n in containers], init_containers=[({"x": n}, s) for n, s in inits]
    )
    assert totals == {"x": peak}


@pytest.mark.parametrize(
    ("resources", "kubernetes", "qos"),
    [
        ({"limits": {"kubernetes.io/batch-cpu": "1k", "cpu": "0"}}, "BestEffort", "BE"),
        ({"limits": {"cpu": "1"}}, "Burstable", "LS"),
        ({"requests": {"cpu": "1000m"}, "limits": {"cpu": "1", "memory": "1Gi"}}, "Guaranteed", "LSR"),
    ],
)
def test_classes(resources, kubernetes, qos):
    found = kube_class({"containers": [{"resources": resources}]})
    assert (found, effective_qos({"koordinator.sh/qosClass": "be"}, found)) == (kubernetes, qos)
    assert effective_qos({"koordinator.sh/qosClass": "SYSTEM"}, found) == "SYSTEM"


@pytest.mark.parametrize(
    ("label", "priority", "expected"),
    [
        (None, 5999, "koord-batch"),
        (None, 6000, None),
        (None, None, None),
        ("koord-mid", 9000, "koord-mid"),
        ("x", 9000, None),
    ],
)
def test_declared_priority(label, priority, expected):
    assert declared_priority({"koordinator.sh/priority-class": label} if label else {}, priority) == expected


@pytest.mark.parametrize(
    ("actual", "infeasible", "cpu"),
    [
        pytest.param(None, False, 2, id="no status yet"),
        pytest.param({"cpu": 4, "memory": 9}, False, 4, id="a shrink holds the old amount until it is done"),
        pytest.param({"cpu": 1}, False, 2, id="growth counts at once"),
        pytest.param({"cpu": 1}, True, 1, id="unless it can never happen"),
    ],
)
def test_pod_level_requests_in_a_resize(actual, infeasible, cpu):
    held = resized_pod_level(spec={"cpu": 2}, actual=actual, allocated={"cpu": 1}, infeasible=infeasible)
    assert held == {"cpu": cpu}
