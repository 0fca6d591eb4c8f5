"""One install and a few pods serve all tests. Each test leaves them as it found them."""

import contextlib
import json
import os
import pickle
from pathlib import Path

import pytest

from cotenant.sandbox.errors import SandboxError

pytest.register_assert_rewrite("e2e.support")

from e2e.lab.variants import TRAITS, Variant  # noqa: E402
from e2e.support import expected, load, release, workloads  # noqa: E402
from e2e.support.baseline import Baseline  # noqa: E402
from e2e.support.cluster import (  # noqa: E402
    NAMESPACE,
    apply,
    delete_pods,
    kubectl,
    settles,
    the_node,
    wait_ready,
)
from e2e.support.node import Node  # noqa: E402

# What a kind node's kernel may lack, and how to find out. The lab has it all, and skips nothing.
ABILITIES = {
    "core scheduling": "probe cookies 0",
    "four NUMA nodes": "test -e /sys/devices/system/node/node3",
    "a kernel of its own": "false",
}


def pytest_configure(config):
    config.addinivalue_line("markers", "varies_with(*what): also runs on the variants that differ in this")
    config.addinivalue_line("markers", "only_with(*traits): belongs to the variants that have all of these")
    config.addinivalue_line("markers", "needs(ability): skipped on a kind node that lacks it")
    config.addinivalue_line("markers", "last: ends the release")


def pytest_collection_modifyitems(config, items):
    setup = Node(os.environ.get("E2E_TARGET", Variant.V2), Path()).setup
    others = [item for item in items if not belongs(item, setup)]
    config.hook.pytest_deselected(items=others)
    own = (item for item in items if item not in others)
    items[:] = sorted(own, key=lambda item: bool(item.get_closest_marker("last")))


def belongs(item, setup):
    def marked(name):
        return {each for marker in item.iter_markers(name) for each in marker.args}

    # A misspelt mark would keep its test from running anywhere.
    assert marked("only_with") <= TRAITS, item.nodeid
    assert marked("varies_with") <= {each for variant in Variant for each in variant.setup.runs}, item.nodeid
    varies = not setup.runs or not marked("varies_with").isdisjoint(setup.runs)
    return varies and marked("only_with") <= setup.traits


@pytest.fixture(scope="session")
def node():
    if "E2E_TARGET" not in os.environ:
        pytest.exit("these tests need a node: run `make e2e`, or `python -m e2e test` beside `up`", 2)
    return Node(os.environ["E2E_TARGET"], Path(os.environ["E2E_DIR"]))


@pytest.fixture(scope="session")
def abilities(node):
    if node.target != "kind":
        return set(ABILITIES)
    return {name for name, check in ABILITIES.items() if node.run(f"! {check} >/dev/null || echo yes")}


@pytest.fixture(autouse=True)
def _needs(request, abilities, installed):
    for marker in request.node.iter_markers("needs"):
        if marker.args[0] not in abilities:
            pytest.skip(f"this node does not have {marker.args[0]}")


def offer_batch_capacity():
    """For the Batch pod that is older than the install. From then on the manager lends."""
    amounts = {"kubernetes.io/batch-cpu": "32000", "kubernetes.io/batch-memory": "16Gi"}
    patch = json.dumps({"status": {"capacity": amounts, "allocatable": amounts}})
    kubectl("patch", "node", the_node()["metadata"]["name"], "--subresource=status", "-p", patch)


@pytest.fixture(scope="session")
def baseline(node):
    """Start two pods on a node without Cotenant, and read it. A lab that is kept up remembers this."""
    saved = node.directory / "baseline.pickle"
    if not release.is_installed():
        settles(lambda: kubectl("get", "serviceaccount", "default"))
        kubectl("delete", "pods", "--all", "--grace-period=1")
        offer_batch_capacity()
        apply(workloads.OVERHEAD_CLASS)
        settles(lambda: apply(workloads.service("old-service"), workloads.job("old-job")))
        wait_ready("old-service", "old-job")
        saved.write_bytes(pickle.dumps(Baseline.take(node)))
    elif not saved.exists():
        pytest.exit("the benchmark has installed Cotenant here, so there is no baseline; start a new lab")
    return pickle.loads(saved.read_bytes())


@pytest.fixture(scope="session")
def installed(node, baseline):
    verb = ["upgrade"] if release.is_installed() else ["install", "--create-namespace"]
    try:
        release.helm(*verb, release.NAME, release.CHART, *release.values(release.image_tag()))
        release.configure(release.FEATURES_ON)
        release.set_config("colocation-config", release.LEND_PLENTY)

        def agent_has_the_config():
            assert "memoryProtection" in release.features()
            assert release.agent_metric("nri_connected") == 1

        settles(agent_has_the_config)
        apply(workloads.service("service"), workloads.job("job"))
        wait_ready("service", "job")
    except BaseException as error:
        save_logs(node, "install", repr(error))
        raise


@pytest.fixture
def all_is_right(node, abilities):
    """Wait until every value of the shared pods is right, and return the reading that shows it."""

    def wait():
        readings = []

        def check():
            readings.append(node.read())
            expected.assert_all_is_right(readings[-1], cookies="core scheduling" in abilities)

        settles(check)
        return readings[-1]

    return wait


@pytest.fixture
def start():
    """Start pods, and delete them after the test."""
    names = []

    def start(*pods):
        new = [pod["metadata"]["name"] for pod in pods]
        names.extend(new)
        apply(*pods)
        wait_ready(*new)

    yield start
    if names:
        delete_pods(*names)


@pytest.fixture(scope="module")
def quiet_node(installed):
    """Without core scheduling, which would idle the siblings of busy CPUs."""
    release.configure({})
    with load.sparing_present_pods():
        yield
    release.configure(release.FEATURES_ON)


@pytest.fixture
def configure():
    yield release.configure
    release.configure(release.FEATURES_ON)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and "installed" in item.funcargs:
        report.sections.append(
            ("logs", str(save_logs(item.funcargs["node"], item.name, report.longreprtext)))
        )
    return report


def save_logs(node, name, failure):
    sources = (
        lambda: failure,
        lambda: kubectl("get", "pods,events", "--all-namespaces"),
        lambda: kubectl("get", "nodeslos", "--output=yaml"),
        lambda: node.run(f"tail -n 200 /var/log/pods/{NAMESPACE}_*/*/*.log"),
        lambda: node.run("journalctl --no-pager --lines=300"),
    )
    path = node.directory / f"failed-{name}.log"
    with path.open("w") as file:
        for source in sources:
            with contextlib.suppress(SandboxError):
                print(source(), file=file)
    return path
