import pytest

from cotenant.inspection.convergence import is_held
from cotenant.policy.measurements import parse_time

RENEWED = "2026-01-01T00:00:00.000000Z"


@pytest.mark.parametrize(
    ("age", "held"),
    [
        pytest.param(10, True, id="just renewed"),
        pytest.param(-30, True, id="by a clock that is a little ahead"),
        pytest.param(100, False, id="run out"),
        pytest.param(-3600, False, id="dated far in the future"),
    ],
)
def test_a_lease_is_held_only_around_its_renewal(age, held):
    lease = {"spec": {"holderIdentity": "a", "renewTime": RENEWED, "leaseDurationSeconds": 15}}
    assert is_held(lease, parse_time(RENEWED) + age) is held
