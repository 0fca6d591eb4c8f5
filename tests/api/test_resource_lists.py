import pytest

from cotenant.api.errors import InvalidField
from cotenant.api.parsing.manifests import Manifest
from cotenant.api.parsing.resource_lists import check_amounts
from tests.support import objects

BAD = {"cpu": "-1"}


@pytest.mark.parametrize(
    ("obj", "told"),
    [
        (
            objects.pod("p", resources={"limits": BAD}),
            r'containers\[0\].resources.limits\["cpu"\]: "-1" is below 0',
        ),
        (
            objects.pod("p", initContainers=[{"resources": {"requests": BAD}}]),
            r"initContainers\[0\].*below 0",
        ),
        (objects.pod("p", overhead={"cpu": "1GB"}), r"spec.overhead.*not a quantity"),
        (objects.node("n", status={"allocatable": BAD}), r"status.allocatable.*below 0"),
        ({"kind": "RuntimeClass", "metadata": {}, "overhead": {"podFixed": BAD}}, r"podFixed.*below 0"),
    ],
    ids=range(5),
)
def test_a_bad_amount_is_named_with_its_place(obj, told):
    with pytest.raises(InvalidField, match=told):
        check_amounts(Manifest("file", obj))
