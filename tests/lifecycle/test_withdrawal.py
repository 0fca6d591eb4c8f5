import pytest

from cotenant.api import keys
from cotenant.lifecycle.withdrawal import lending_withdrawn
from tests.support import objects


def node(writer, amounts=None, annotations=None):
    written = objects.node(
        "a", annotations=annotations, status={"allocatable": {"cpu": "8", **(amounts or {})}}
    )
    written["metadata"]["managedFields"] = [
        {"manager": writer, "fieldsV1": {"f:status": {"f:allocatable": {}}}}
    ]
    return written


OFFER = {keys.BATCH_CPU: "4k"}


@pytest.mark.parametrize(
    ("found", "was_lending", "is_withdrawn"),
    [
        pytest.param(node("cotenant-lending", OFFER), False, True, id="ours, also once the manager is gone"),
        pytest.param(node("koord-manager", OFFER), True, True, id="taken over, and right ever since"),
        pytest.param(node("koord-manager", OFFER), False, False, id="Koordinator's, while we only observed"),
        pytest.param(
            node("kubelet", None, {keys.ORIGIN_ALLOCATABLE: "{}"}), True, True, id="only the annotation"
        ),
        pytest.param(node("cotenant-lending"), True, False, id="a node with no offer is not written"),
    ],
)
def test_lending_withdrawn(found, was_lending, is_withdrawn):
    assert (lending_withdrawn(found, was_lending=was_lending) is not None) == is_withdrawn
