import pytest

from cotenant.api import keys, offer_note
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
    ("found", "as_inherited", "as_written"),
    [
        pytest.param(node("cotenant-lending", OFFER), False, True, id="written by us"),
        pytest.param(node("koord-manager", OFFER), True, False, id="taken over, and right ever since"),
        pytest.param(
            node("kubelet", None, {keys.ORIGIN_ALLOCATABLE: "{}"}), True, False, id="only the annotation"
        ),
        pytest.param(
            node("cotenant-lending", None, {offer_note.ANNOTATION: "{}"}), False, True, id="only our note"
        ),
        pytest.param(node("cotenant-lending"), False, False, id="a node with no offer is not written"),
    ],
)
def test_lending_withdrawn(found, as_inherited, as_written):
    assert (lending_withdrawn(found, inherited=True) is not None) == as_inherited
    assert (lending_withdrawn(found, inherited=False) is not None) == as_written
