import pytest

from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def report_features(module_hub):
    """Write a NodeSLO's status as its agent would. Each feature is a state, a reason and perhaps a message."""

    def write(node, **features):
        generation = eventually(lambda: module_hub.get("NodeSLO", node))["metadata"]["generation"]
        listed = [
            dict(zip(("name", "state", "reason", "message"), (name, *verdict), strict=False))
            for name, verdict in features.items()
        ]
        status = {"features": listed, "observedGeneration": generation}
        module_hub.patch("NodeSLO", node, {"status": status}, subresource="status")

    return write
