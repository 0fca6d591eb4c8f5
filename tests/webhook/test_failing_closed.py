"""With `failurePolicy: Fail`, an outage of the webhook holds up only the pods that it has a say in."""

import pytest

from cotenant.api import keys
from cotenant.api.profile_record import PROFILE_RECORD
from tests.support.cluster import Refused
from tests.webhook.pods import batch_pod, pod


def test_a_service_is_created_and_updated_while_no_replica_answers(hub, processes):
    _, webhook = processes.start_admission(values={"webhook": {"failurePolicy": "Fail"}})
    passed_over = hub.create(pod(annotations={PROFILE_RECORD: '{"passedOver": ["a-third"]}'}))
    assert webhook.stop() == 0

    with pytest.raises(Refused, match="failed calling webhook"):
        hub.create(batch_pod())
    hub.patch("Pod", passed_over["metadata"]["name"], {"metadata": {"labels": {"touched": "yes"}}})
    bursting = hub.create(pod(annotations={keys.CPU_BURST: '{"policy": "auto"}'}))
    hub.patch("Pod", bursting["metadata"]["name"], {"metadata": {"annotations": {keys.RESOURCE_STATUS: "1"}}})
