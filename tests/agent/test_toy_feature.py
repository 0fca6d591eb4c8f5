"""A feature that only this file knows gets all that the product's own do."""

import errno
import json
from types import SimpleNamespace

import pytest

from cotenant.agent.restore import NotRestored
from cotenant.agent.writing.backends import BACKENDS
from cotenant.agent.writing.writer import refusal
from cotenant.api.node.explanation import Source, State
from cotenant.inspection.plan.enforcement import Predictor
from cotenant.inspection.plan.fields import NodeChange
from cotenant.policy.config.fields import flatten
from cotenant.policy.features import FEATURES
from cotenant.policy.node.feature import APPLIED, NODE, POD, Feature, File, Reason, Want
from tests.cli.explain_inputs import explained
from tests.support.agents import service_pod
from tests.support.everything import differences, held
from tests.support.rig import ALL

SWAP = File("memory.swap.max", "swapLimit")
LAMP = File("lamp", "swapLimit", backend="lamps")
ANNOTATION = "example.org/swap"
ON = {"systemStrategy": {"totalNetworkBandwidth": "1"}}  # No feature of the product reads this field.


class SwapLimit(Feature[bool]):
    name = "swapLimit"
    files = (SWAP,)
    pod_keys = (ANNOTATION,)

    def settings(self, spec):
        return "totalNetworkBandwidth" in spec.get("systemStrategy", {})

    def plan_pod(self, settings, pod, node):
        if settings and ANNOTATION in pod.annotations:
            yield Want(
                POD, SWAP, pod.annotations[ANNOTATION], Reason("as set", Source.ANNOTATION, ANNOTATION)
            )

    def status(self, settings, pods, node):
        if settings:
            yield self.name, APPLIED if SWAP.name in node.kernel.files else ("Unsupported", "NoSwap", None)


class WithLamp(SwapLimit):
    files = (SWAP, LAMP)

    def plan_node(self, settings, pods, node, sample):
        if settings:
            yield Want(NODE, LAMP, "on", Reason("while it limits swap", Source.DEFAULT))


@pytest.fixture
def start(protected):
    def make(feature=SwapLimit, files=(SWAP.name,)):
        FEATURES.append(feature())
        rig = protected(ON, host={"files": dict.fromkeys(files, "max")})
        return rig, rig.run(service_pod("web", annotations={ANNOTATION: "4096"}))

    product = list(FEATURES)
    yield make
    FEATURES[:] = product


def test_it_is_enforced_reported_and_restored(start):
    rig, web = start()
    before = held(rig)
    assert rig.round() == [(web.cgroup, SWAP.name, "4096")]
    assert rig.feature("swapLimit") == ("Enforced", "Applied")
    rig.host.write(web.cgroup, SWAP.name, "0")
    assert rig.round() == [(web.cgroup, SWAP.name, "4096")]
    rig.restore()
    assert held(rig) == before


def test_a_refusal_shows_in_its_status(start):
    def refuse(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    rig, _ = start()
    rig.check_write = refuse
    rig.round()
    told = "The kernel refuses memory.swap.max: Invalid argument."
    assert rig.status()["swapLimit"] == ("Conflict", "WriteRefused", told)


def test_it_is_observed(start):
    rig, _ = start()
    earlier, rig.state.observe_only = differences(), True
    rig.rounds(2, workers=ALL)
    assert (rig.writes, differences() - earlier) == ([], {SWAP.name: 1})


def test_it_is_explained_live_and_from_files(start):
    rig, _ = start()
    rig.round()
    row = rig.explain("web")["web", SWAP.name]
    assert (row.state, row.actual, row.rule, row.field) == (State.IN_EFFECT, "4096", "as set", ANNOTATION)
    manifests = [{"kind": "NodeSLO", "metadata": {"name": "n"}, "spec": ON}, *rig.pods.values()]
    assert explained([], json.dumps(manifests))["pods"]["default/web"]["pod"] == {SWAP.name: "4096"}


@pytest.mark.parametrize(("files", "reasons"), [((SWAP.name,), []), ((), ["NoSwap"])])
def test_plan_judges_it_by_the_kernel_that_the_agent_has_reported(start, files, reasons):
    rig, _ = start(files=files)
    reported = {"features": [{"name": "nri"}], "kernel": rig.state.node.kernel.to_status()}
    change = NodeChange("n", {}, flatten(ON), list(flatten(ON)), {}, [])
    shortfalls = Predictor(SimpleNamespace(workloads={})).shortfalls(rig.node_object, change, reported)
    assert [each["reason"] for each in shortfalls] == reasons
    assert bool(rig.round()) == (not reasons)


def test_a_backend_of_its_own_is_journaled_under_version_2_for_as_long_as_it_is_in_use(start, monkeypatch):
    lamps = {"lamp": "off"}
    backend = SimpleNamespace(
        read=lambda cgroup, name: lamps.get(name),
        write=lambda cgroup, name, text: lamps.update({name: text}),
        verdict=refusal,
    )
    monkeypatch.setitem(BACKENDS, "lamps", lambda host, cgroups: backend)
    rig, _ = start(WithLamp)

    def after_a_round():
        rig.round()
        journal = json.loads((rig.agent_host.journal_folder / "journal.json").read_text())
        return lamps["lamp"], journal["version"], journal.get("backends")

    lit = "on", 2, {"lamps": {"node": {"lamp": {"original": "off", "value": "on"}}}}
    assert after_a_round() == lit
    assert [(each.name, each.state) for each in rig.settings()] == [("lamp", State.IN_EFFECT)]
    rig.set_spec({})
    assert after_a_round() == ("off", 1, None)
    rig.set_spec(ON)
    assert after_a_round() == lit
    rig.restore()
    assert lamps == {"lamp": "off"}


def test_a_backend_that_raises_stops_no_other_feature_and_no_restore(start, monkeypatch):
    backend = SimpleNamespace(read=lambda *_: "off", write=lambda *_: 1 / 0, verdict=refusal)
    monkeypatch.setitem(BACKENDS, "lamps", lambda host, cgroups: backend)
    rig, web = start(WithLamp)
    rig.round()
    assert rig.feature("swapLimit") == ("Conflict", "InternalError")
    assert rig.cgroups.read(web.cgroup, SWAP.name) == "4096"

    backend.read = lambda *_: 1 / 0
    with pytest.raises(NotRestored, match=r"^swapLimit has failed"):
        rig.restore()
    assert rig.cgroups.read(web.cgroup, SWAP.name) == "max"
