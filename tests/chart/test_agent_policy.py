"""An agent's token writes its own node's objects and nothing else."""

import pytest

from tests.support import objects
from tests.support.cluster import Cluster, Refused
from tests.support.processes import render
from tests.support.waiting import eventually

STATUS = {"status": {"features": [{"name": "batchLimits", "state": "Enforced", "reason": "Enforced"}]}}


def refusal(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except Refused as refused:
        return refused.message
    return ""


def event(host, kind="Pod", name="web"):
    about = {"kind": kind, "name": name, "namespace": "default"}
    metadata = {"generateName": "event-", "namespace": "default"}
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": metadata,
        "involvedObject": about,
        "source": {"host": host},
    }


@pytest.fixture(scope="module")
def agent(module_hub):
    """The cluster as the agent's pod on the node `mine` sees it."""
    hub = module_hub
    for node in ("mine", "other"):
        hub.create(objects.node(node))
        hub.create(
            {
                "apiVersion": "slo.koordinator.sh/v1alpha1",
                "kind": "NodeSLO",
                "metadata": {"name": node},
                "spec": {},
            }
        )
        hub.create(
            {"apiVersion": "slo.koordinator.sh/v1alpha1", "kind": "NodeMetric", "metadata": {"name": node}}
        )
    pod = hub.create(
        objects.pod("agent", namespace=hub.namespace, nodeName="mine", serviceAccountName="cotenant-agent")
    )
    agent = Cluster(hub.plane, token=hub.token("cotenant-agent", bound_to=pod))
    # The API server loads a new policy within a second or so.
    eventually(lambda: "ValidatingAdmissionPolicy" in refusal(agent.create, event("other"), dryRun="All"))
    return agent


def test_it_writes_its_own_status_and_events(agent):
    assert agent.patch("NodeSLO", "mine", STATUS, subresource="status")["status"] == STATUS["status"]
    assert agent.create(event("mine"))["source"] == {"host": "mine"}
    assert agent.create(event("mine", "NodeSLO", "mine"))["involvedObject"]["name"] == "mine"


def test_it_cannot_write_another_nodes_status(agent):
    applied = {
        "apiVersion": "slo.koordinator.sh/v1alpha1",
        "kind": "NodeSLO",
        "metadata": {"name": "other"},
    } | STATUS
    for message in (
        refusal(agent.patch, "NodeSLO", "other", STATUS, subresource="status"),
        refusal(agent.apply, applied, subresource="status"),
    ):
        assert "the agent of node mine may write only the NodeSLO and NodeMetric of that name" in message


def test_it_reports_and_asks_for_evictions_on_its_own_node_alone(agent):
    report = {"status": {"updateTime": "2030-01-01T00:00:00Z"}}
    assert agent.patch("NodeMetric", "mine", report, subresource="status")["status"] == report["status"]
    assert "the agent of node mine" in refusal(
        agent.patch, "NodeMetric", "other", report, subresource="status"
    )
    assert "cannot patch" in refusal(agent.patch, "NodeMetric", "mine", {"spec": {}})


@pytest.mark.parametrize("forged", [event("other"), event(""), event("mine", "Node", "other")])
def test_it_cannot_speak_for_another_node(agent, forged):
    assert "may write only Events with that source.host" in refusal(agent.create, forged)


def test_a_token_without_a_node_writes_nothing(module_hub, agent):
    unbound = Cluster(module_hub.plane, token=module_hub.token("cotenant-agent"))
    assert "names no node" in refusal(unbound.patch, "NodeSLO", "mine", STATUS, subresource="status")
    assert "names no node" in refusal(unbound.create, event(""))


def test_it_cannot_change_a_spec_or_a_node_or_read_a_secret(agent):
    assert "cannot patch" in refusal(agent.patch, "NodeSLO", "mine", {"spec": {}})
    assert "cannot patch" in refusal(agent.patch, "Node", "mine", {})
    assert "cannot list" in refusal(agent.list, "Secret", namespace=agent.namespace)


def test_the_policy_covers_all_that_the_role_may_write():
    ours = [obj for obj in render("x").objects if obj["metadata"]["name"] == "cotenant-agent"]
    writable = {
        (group, resource)
        for obj in ours
        for rule in obj.get("rules", ())
        if set(rule["verbs"]) - {"get", "list", "watch"}
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    }
    (policy,) = (obj for obj in ours if obj["kind"] == "ValidatingAdmissionPolicy")
    covered = {
        (group, resource)
        for rule in policy["spec"]["matchConstraints"]["resourceRules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    }
    assert writable
    assert writable <= covered
