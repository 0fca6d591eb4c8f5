"""`cotenant explain -f` with figures that must not be trusted."""

import json

import pytest

from cotenant.api.keys import BATCH_MEMORY, MID_MEMORY
from tests.cli.test_explain_lending import CONFIG, NODE, explain, nodemetric, used
from tests.support import objects
from tests.support.lending import GIB, stamp

IDLE = nodemetric(used(0), {})


def test_a_service_with_an_absurd_limit_takes_its_request():
    pod = objects.pod("web", resources={"requests": {"memory": "2560Mi"}, "limits": {"memory": "1e102"}})
    assert json.loads(explain(CONFIG, NODE, IDLE, pod).stdout)["capacity"][BATCH_MEMORY]["amount"] == 4 * GIB


def test_a_negative_request_is_refused():
    result = explain(CONFIG, NODE, IDLE, objects.pod("web", resources={"requests": {"memory": "-1Gi"}}))
    assert result.exit_code == 1
    assert '"-1Gi" is below 0' in " ".join(result.stderr.split())


@pytest.mark.parametrize(("age", "warned"), [(0, False), (3600, True), (-3600, True)])
def test_a_report_that_the_manager_would_not_use_draws_a_warning(age, warned):
    dated = IDLE | {"status": IDLE["status"] | {"updateTime": stamp(age)}}
    warnings = json.loads(explain(CONFIG, NODE, dated).stdout)["warnings"]
    assert any("no current report" in each for each in warnings) is warned


def test_a_node_above_its_eviction_threshold_offers_no_mid_memory():
    static = {"enable": True, "midReclaimMode": "static", "midStaticMemoryReservedPercent": 20}
    config = objects.config_map(CONFIG["data"] | {"colocation-config": json.dumps(static)})
    found = json.loads(explain(config, NODE, nodemetric(used(0, "7Gi"), {})).stdout)["capacity"][MID_MEMORY]
    assert found["terms"][-1] == {
        "name": "use has reached memoryEvictThresholdPercent 70",
        "amount": -2 * GIB,
    }
