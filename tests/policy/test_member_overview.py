import pytest

from cotenant.api.conditions import timestamp
from cotenant.policy.members.overview import overview

NOW = 1_800_000_000


def cluster(name, *, age=5, stale=False, reason=None, **more):
    conditions = [
        {"type": "Ready", "status": "True"},
        {"type": "Stale", "status": str(stale), "reason": reason, "message": "it does not answer"},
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
        pytest.param({"age": -31}, "Unknown", False, "its figures are dated 31s ahead", id="unless by much"),
        pytest.param(
            {"age": 61, "stale": True}, "Unknown", False, "it does not answer", id="Ready is left over"
        ),
        pytest.param({"age": 61}, "Unknown", False, "its figures are 61s old", id="nobody renews them"),
        pytest.param(
            {"age": 61, "stale": True, "reason": "Syncing"},
            "True",
            False,
            "it does not answer",
            id="a long list",
        ),
        pytest.param({"stale": True}, "True", False, "it does not answer", id="stale before Ready flips"),
        pytest.param({"Incomplete": "1 is left out"}, "True", True, "1 is left out", id="a gap is told"),
    ],
)
def test_whether_figures_count(given, ready, current, problem):
    (member,) = overview([cluster("a", **given)], NOW)["members"]
    told = member["problem"] and member["problem"].partition(";")[0]
    assert (member["ready"], member["current"], told) == (ready, current, problem)
    assert member["ageSeconds"] >= 0


def with_status(name, noted=None, *, stale=False, **fields):
    made = cluster(name, stale=stale)
    made["status"] |= fields
    made["metadata"]["annotations"] = {"cotenant.dev/cluster-id": noted} if noted else {}
    return made


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param({"resourceSummary": {"allocatable": {"cpu": "1e999"}}}, id="a huge exponent"),
        pytest.param({"resourceSummary": {"allocatable": {"memory": "1e40"}}}, id="more than can be summed"),
        pytest.param({"resourceSummary": {"allocated": {"cpu": "-8"}}}, id="negative"),
        pytest.param({"schedulableSummary": {"nodeNum": 1, "allocated": {"cpu": -8}}}, id="negative room"),
        pytest.param({"observedTime": "0000-01-01T00:00:00Z"}, id="a year that never was"),
    ],
)
def test_a_status_with_a_bad_number_is_left_out_and_hides_no_other(fields):
    shown = overview([with_status("bad", **fields), cluster("good")], NOW)
    assert (shown["total"]["leftOut"], shown["total"]["figures"]) == (["bad"], shown["members"][1]["figures"])
    assert shown["members"][0]["problem"].startswith("its status cannot be read: ")


@pytest.mark.parametrize(
    ("members", "same_as", "nodes"),
    [
        pytest.param([(None, "x12"), (None, "y23")], [None, "a"], 3, id="one Node in common"),
        pytest.param([(None, "x"), (None, "x")], [None, "a"], 3, id="one address, and no Nodes"),
        pytest.param([(None, "x12"), (None, "y34")], [None, None], 6, id="nothing in common"),
        pytest.param([("id", ""), ("id", "")], [None, "a"], 3, id="an older fleet, and join's note"),
        pytest.param([("id", "x1"), ("id", "")], [None, "a"], 3, id="an older replica beside a new one"),
        pytest.param([("id", "x1"), ("id", "y2")], [None, None], 6, id="clones with Nodes of their own"),
        pytest.param(
            [(None, "x1"), (None, "y2"), (None, "z12")], [None, "a", "a"], 3, id="linked by a third"
        ),
        pytest.param([(None, "x1"), (None, "x2")], [None, None], 6, id="two clusters behind one gateway"),
        pytest.param(
            [(None, "x"), (None, "x1")], ["b", None], 3, id="one with no Nodes hides none with some"
        ),
        pytest.param(
            [("id", ""), ("id", "x1"), ("id", "y2")], ["b", None, None], 6, id="nor does it link two clones"
        ),
    ],
)
def test_a_cluster_counts_once(members, same_as, nodes):
    named = zip("abc", members, strict=False)
    shown = overview([with_status(name, noted, fingerprints=[*marks]) for name, (noted, marks) in named], NOW)
    assert [member["sameAs"] for member in shown["members"]] == same_as
    assert (shown["total"]["figures"]["nodes"]["total"], shown["total"]["leftOut"]) == (nodes, [])


def test_a_cluster_counts_under_the_name_that_is_current():
    shown = overview([with_status("a", "id", stale=True), with_status("b", "id")], NOW)
    assert [member["sameAs"] for member in shown["members"]] == ["b", None]
    assert shown["total"]["figures"]["nodes"]["total"] == 3


def test_what_is_schedulable_has_a_total_only_if_every_member_tells_it():
    room = {"nodeNum": 1, "allocatable": {"cpu": "8"}, "allocated": {"cpu": "1"}}
    told = [with_status(name, schedulableSummary=room) for name in "ab"]
    total = overview(told, NOW)["total"]["schedulable"]
    assert (total["nodes"], total["cpuMillicores"]) == (
        {"total": 2},
        {"allocated": 2000, "allocatable": 16_000},
    )
    assert "schedulable" not in overview([*told, cluster("older")], NOW)["total"]
