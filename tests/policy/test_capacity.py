import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from cotenant.policy.capacity import capacity_of
from cotenant.policy.config import check_config

CASES = json.loads((Path(__file__).parents[1] / "cases/batch-allocatable.json").read_text())
NOW = 1_800_000_000


def config(document):
    return check_config({"colocation-config": json.dumps(document)}).good["colocation-config"]


def stamp(age):
    return datetime.fromtimestamp(NOW - age, UTC).isoformat()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_conformance_case(case):
    given = case["input"]
    priorities = {each["metadata"]["name"]: each["value"] for each in given.get("priorityClasses", ())}
    for pod in given["pods"]:
        pod["spec"]["priority"] = priorities.get(pod["spec"].get("priorityClassName"), 0)
    status = given["nodeMetricStatus"] | {"updateTime": stamp(given["metricAgeSeconds"])}
    got = capacity_of(
        config(given["colocationConfig"]), given["node"], given["pods"], {"status": status}, now=NOW
    )
    assert {name: got.resources.get(name) for name in case["expected"]} == case["expected"]
