"""Real API servers, started once and put back after each test that used them."""

import signal

import pytest
from hypothesis import HealthCheck, settings

from cotenant.sandbox.children import Children
from cotenant.sandbox.control_plane import ControlPlane
from tests.support import objects
from tests.support.baseline import Baseline
from tests.support.cluster import Cluster
from tests.support.processes import Processes, render
from tests.support.waiting import eventually

settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

# A shell's `&` and nohup ignore these, and so would every process that a test sends one to. A handler is not inherited.
for _number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
    if signal.getsignal(_number) == signal.SIG_IGN:
        signal.signal(_number, lambda *_: None)


def install_chart(cluster):
    cluster.create(objects.namespace(cluster.namespace))
    for obj in render(cluster.namespace).foundation():
        cluster.apply(obj, field_manager="helm")
        if obj["kind"] == "CustomResourceDefinition":
            eventually(lambda obj=obj: cluster.list(obj["spec"]["names"]["kind"]) == [])


@pytest.fixture(scope="session")
def _servers(tmp_path_factory):
    """A function from a server's name to its Cluster and Baseline. It starts the server on first use."""
    started = {}

    def server(name):
        if name not in started:
            plane = ControlPlane(tmp_path_factory.mktemp(name), children)
            plane.start()
            plane.wait_ready()
            cluster = Cluster(plane)
            if name == "hub":
                install_chart(cluster)
            started[name] = cluster, Baseline(cluster)
        return started[name]

    with Children() as children:
        yield server


def _cluster_fixture(server, name, scope):
    @pytest.fixture(name=name, scope=scope)
    def fixture(_servers):
        cluster, baseline = _servers(server)
        yield Cluster(cluster.plane)
        baseline.restore()

    return fixture


def _processes_fixture(cluster, name, scope):
    @pytest.fixture(name=name, scope=scope)
    def fixture(request, tmp_path_factory):
        failures = request.session.testsfailed
        with Children() as children:
            processes = Processes(request.getfixturevalue(cluster), children, tmp_path_factory.mktemp("run"))
            yield processes
        if request.session.testsfailed > failures:
            for process in processes.started:
                print(f"--- {process.name}", *process.log().splitlines()[-40:], sep="\n")

    return fixture


# The hub has all of the chart but its workloads and webhook registrations. Members are bare.
_hub = _cluster_fixture("hub", "hub", "function")
_member = _cluster_fixture("member", "member", "function")
_second_member = _cluster_fixture("second-member", "second_member", "function")
_processes = _processes_fixture("hub", "processes", "function")
_member_processes = _processes_fixture("member", "member_processes", "function")

# For a file whose tests share running processes. It must not use the fixtures above for the same server.
_module_hub = _cluster_fixture("hub", "module_hub", "module")
_module_member = _cluster_fixture("member", "module_member", "module")
_module_processes = _processes_fixture("module_hub", "module_processes", "module")
