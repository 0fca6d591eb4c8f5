import contextlib

import pytest

from cotenant.api.id_list import parse_id_list
from tests.support.busy_node import BusyNode, Protected


@pytest.fixture
def protected():
    """Make a node. Its cgroup v1 refuses what the kernel's does: a child with more CPUs or quota than its parent."""
    with contextlib.ExitStack() as stack:

        def make(spec=None, *, host=None, **options):
            node = stack.enter_context(Protected(BusyNode(**host or {}), spec, **options))
            if node.host.version == 1:
                _keep_v1_rules(node)
            return node

        yield make


def _keep_v1_rules(node):
    write = node.cgroups.write

    def fits(name, child, parent):
        if name == "cpuset.cpus":
            return {*parse_id_list(child, highest=999)} <= {*parse_id_list(parent, highest=999)}
        return "-1" in (child, parent) or int(child) <= int(parent)

    def checked(cgroup, name, text):
        if name in ("cpuset.cpus", "cpu.max"):
            parent = node.cgroups.read(cgroup.rpartition("/")[0], name)
            children = [node.cgroups.read(each, name) for each in node.cgroups.children(cgroup, name)]
            wanted = text.strip()
            assert fits(name, wanted, parent), f"{name} {wanted} of {cgroup} exceeds {parent}"
            assert all(fits(name, each, wanted) for each in children), f"{name} {wanted} is below {children}"
        return write(cgroup, name, text)

    node.cgroups.write = checked
