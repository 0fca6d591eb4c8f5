import copy
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from cotenant.kube.queue import Stalled
from cotenant.manager.nodemetrics import NodeMetricController
from cotenant.policy.lending.settings import DEFAULT_SPEC


async def test_a_field_that_an_outdated_crd_drops_is_named_and_retried_ever_more_rarely():
    pruned = copy.deepcopy(DEFAULT_SPEC)
    del pruned["metricCollectPolicy"]["nodeMemoryCollectPolicy"]
    client, events = AsyncMock(**{"create.return_value": {"spec": pruned}}), Mock()
    view = Mock(metric=AsyncMock(return_value=None))
    view.nodes.get.return_value = SimpleNamespace(name="n1", uid="u1")
    controller = NodeMetricController(client, view, events, observe_only=False)

    for _ in range(2):  # A retry that waited for an echo would count as a success, and end the back-off.
        with pytest.raises(Stalled):
            await controller._reconcile("n1")

    about, reason, message = events.warn.call_args.args
    assert (about["name"], reason) == ("n1", "FieldRefused")
    assert "spec.metricCollectPolicy.nodeMemoryCollectPolicy; upgrade the NodeMetric CRD" in message
