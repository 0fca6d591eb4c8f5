import pytest

from cotenant.api.conditions import timestamp
from cotenant.policy.member_overview import overview

NOW = 1_800_000_000


def cluster(name, *, age=5, stale=False, **more):
    conditions = [
        {"type": "Ready", "status": "True"},
        {"type": "Stale", "status": str(stale), "message": "it does not answer"},
        *({"type": kind, "status": "True", "message": message} for kind, message in more.items()),
    ]
    status = {
        "conditions": conditions,
        "observedTime": timestamp(NOW - age),
        "nodeSummary": {"totalNum": 3, "readyNum": 2},
        "podSummary": {"total": 7, "running": 5},
        "resourceSummary": {
            "allocatable": {"cpu": "24", "memory": "1Gi", "kubernetes.io/batch-cpu": "9k"},
            "allocated": {"cpu": "1500m", "kubernetes.io/batch-cpu": "500"},
        },
    }
    return {"metadata": {"name": name}, "status": status}


def test_the_total_adds_up_the_current_members_and_names_the_others():
    clusters = [cluster("b"), cluster("stale", stale=True), cluster("a"), {"metadata": {"name": "new"}}]

    shown = overview(clusters, NOW)

    assert [member["name"] for member in shown["members"]] == ["a", "b", "new", "stale"]
    assert shown["total"] == {
        "leftOut": ["new", "stale"],
        "figures": {
            "nodes": {"ready": 4, "total": 6},
            "pods": {"running": 10, "total": 14},
            "cpuMillicores": {"allocated": 3000, "allocatable": 48_000},
            "memoryBytes": {"allocated": 0, "allocatable": 2 << 30},
            "batchCpuMillicores": {"allocated": 1000, "allocatable": 18_000},
            "batchMemoryBytes": {"allocated": 0, "allocatable": 0},
        },
    }


@pytest.mark.parametrize(
    ("given", "ready", "current", "problem"),
    [
        pytest.param({"age": 60}, "True", True, None, id="a minute old is still current"),
        pytest.param({"age": -9}, "True", True, None, id="a clock that is ahead does no harm"),
        pytest.param({"age": 61}, "Unknown", False, "its figures are 61s old", id="nobody renews them"),
        pytest.param({"stale": True}, "True", False, "it does not answer", id="stale before Ready flips"),
        pytest.param({"Incomplete": "1 is left out"}, "True", True, "1 is left out", id="a gap is told"),
    ],
)
def test_whether_figures_count(given, ready, current, problem):
    (member,) = overview([cluster("a", **given)], NOW)["members"]
    told = member["problem"] and member["problem"].partition(";")[0]
    assert (member["ready"], member["current"], told) == (ready, current, problem)
    assert member["ageSeconds"] >= 0
