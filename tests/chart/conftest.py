import pytest

from cotenant.sandbox.children import Children
from tests.chart.simulated_nodes import SimulatedNodes


@pytest.fixture
def nodes(member, tmp_path):
    """Gives `member` workload controllers and two simulated nodes, `a` and `b`."""
    with Children() as children, SimulatedNodes(member, children, tmp_path).running() as nodes:
        nodes.add("a", pool="trial")
        nodes.add("b")
        yield nodes
    print(nodes.log("cotenant-"))  # Shown only for a test that has failed.
