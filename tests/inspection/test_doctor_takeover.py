"""`doctor` foretells what the mid offer loses with koordlet's prediction."""

from cotenant.api import keys
from tests.support import objects
from tests.support.inspecting import ask
from tests.support.lending import report, sized_node, usage
from tests.support.nodeslos import set_config
from tests.support.processes import render

STATIC = {"midReclaimMode": "static", "midStaticCPUReservedPercent": 20}


def falls(cluster):
    found = [each for check in ask(cluster, "doctor")["checks"] for each in check["problems"]]
    return [each for each in found if each["reason"] == "MidOfferFalls"]


def test_it_names_the_nodes_whose_mid_offer_rests_on_koordinator(hub):
    entry = {"name": "static", "nodeSelector": {"matchLabels": {"mid": "static"}}, **STATIC}
    set_config(
        hub, {"colocation-config": {"enable": True, "midUnallocatedPercent": 10, "nodeConfigs": [entry]}}
    )
    predicted = {"prodReclaimableMetric": {"resource": usage(15)}}
    for name, mid, reported in (
        ("predicted", "20k", predicted),
        ("static", "20k", predicted),
        ("other", "30k", {}),
    ):
        hub.create(sized_node(name, labels={"mid": name}))
        hub.patch("Node", name, {"status": {"allocatable": {keys.MID_CPU: mid}}}, subresource="status")
        hub.create(
            {"apiVersion": "slo.koordinator.sh/v1alpha1", "kind": "NodeMetric", "metadata": {"name": name}}
        )
        report(hub, name, **reported)
    hub.create(objects.pod("web", nodeName="predicted", resources={"requests": {"cpu": "40"}}))

    # A tenth of the 100 cores, less 10 for the system and 40 for the service.
    (fall,) = falls(hub)
    assert (fall["severity"], fall["nodes"]) == ("warning", ["predicted"])
    assert fall["message"].endswith("the offer falls: mid-cpu from 20 to 5 cores")

    for each in render(hub.namespace, {"observeOnly": True}).objects:
        if each["kind"] == "Deployment":
            hub.apply(each)
    (fall,) = falls(hub)
    assert fall["nodes"] == ["other", "predicted"]
    assert fall["message"].endswith("mid-cpu from 50 to 14 cores")


def test_it_counts_in_that_the_mid_offer_stays_below_the_eviction_mark(hub):
    static = {"midReclaimMode": "static", "midStaticMemoryReservedPercent": 50}
    threshold = {"enable": True, "memoryEvictThresholdPercent": 40, "memoryEvictLowerPercent": 35}
    config = {"colocation-config": {"enable": True, **static}}
    set_config(hub, config | {"resource-threshold-config": {"clusterStrategy": threshold}})
    hub.create(sized_node("n"))
    hub.patch("Node", "n", {"status": {"allocatable": {keys.MID_MEMORY: "50Gi"}}}, subresource="status")
    theirs = {"apiVersion": "slo.koordinator.sh/v1alpha1", "metadata": {"name": "n"}}
    hub.create(theirs | {"kind": "NodeSLO", "spec": {"resourceUsedThresholdWithBE": threshold}})
    hub.create(theirs | {"kind": "NodeMetric"})
    report(hub, "n", prodReclaimableMetric={"resource": usage(1)})

    (fall,) = falls(hub)
    assert fall["message"].endswith("mid-memory from 50Gi to 30Gi")
