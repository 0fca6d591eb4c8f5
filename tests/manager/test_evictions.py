"""Eviction requests, answered by a real manager through a real Eviction API. The test stands in for the agent."""

import uuid

import pytest

from cotenant.api import keys
from cotenant.api.models.eviction import DEFAULT_KINDS, EvictionRequest
from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
from cotenant.kube.errors import Unreachable, refusal
from cotenant.kube.events import Events
from cotenant.manager.eviction_reports import EvictionReports
from cotenant.manager.evictor import Evictor
from cotenant.policy.eviction_review import RateLimit
from tests.support import objects
from tests.support.lending import GIB, sized_node, stamp, write_status
from tests.support.nodeslos import event_messages, set_config, wait_for_spec
from tests.support.waiting import eventually, holds

BE = {keys.QOS_CLASS: "BE"}
PER_MINUTE = 5  # More than the tests before the last one use.


@pytest.fixture(scope="module")
def manager(module_hub, module_processes):
    strategy = {"enable": True, "evictEnabledPriorityThreshold": 7999}
    switched_off = {"nodeSelector": {"matchLabels": {"evict": "no"}}, "enable": False}
    set_config(
        module_hub,
        {"resource-threshold-config": {"clusterStrategy": strategy, "nodeStrategies": [switched_off]}},
    )
    return module_processes.start("manager", values={"eviction": {"maxPerMinute": PER_MINUTE}})


@pytest.fixture
def cluster(module_hub, manager):
    yield module_hub
    assert "Traceback" not in manager.log()


def new_node(cluster, **labels):
    name = cluster.create(sized_node(f"n-{uuid.uuid4().hex[:8]}", labels=labels))["metadata"]["name"]
    wait_for_spec(cluster, name, {"resourceUsedThresholdWithBE.enable": not labels})
    return name


@pytest.fixture
def node(cluster):
    return new_node(cluster)


def running(cluster, node, labels=BE, **fields):
    """Start a pod, and return it as a candidate that frees 1Gi."""
    name = f"p-{uuid.uuid4().hex[:8]}"
    pod = objects.pod(name, labels=labels, nodeName=node, terminationGracePeriodSeconds=3600, **fields)
    uid = cluster.create(pod)["metadata"]["uid"]
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    cluster.patch("Pod", name, {"status": status}, subresource="status")
    return {"namespace": "default", "name": name, "uid": uid, "frees": GIB}


def ask(cluster, node, candidates, *, gib=1, kind="BEMemoryEvict", age=0):
    """Return the answer's outcome, and the fate of each pod in it."""
    request = {"kind": kind, "id": uuid.uuid4().hex, "time": stamp(age), "amount": gib * GIB}
    write_status(
        cluster,
        node,
        {"evictionRequests": [request | {"message": "memory is at 91%", "candidates": candidates}]},
    )

    def answer():
        answers = cluster.get("NodeMetric", node)["status"]["evictionAnswers"]
        return [each for each in answers if each["id"] == request["id"]][0]  # noqa: RUF015 - not yet is an IndexError.

    found = eventually(answer)
    return found["outcome"], [pod["fate"] for pod in found["pods"]]


def evictor_of(client):
    """With no manager, so that the test can meddle with the client."""
    reports = EvictionReports(Events(client, "test"), observe_only=False)
    return Evictor(client, reports, DEFAULT_KINDS, RateLimit(1))


async def fates_through(evictor, node, candidates):
    request = EvictionRequest(
        kind="BEMemoryEvict", id="1", time=stamp(), amount=1, message="", candidates=candidates
    )
    answer = await evictor.carry_out({"name": node}, request)
    return [pod.fate for pod in answer.pods]


def leaving(cluster, *candidates):
    return ["deletionTimestamp" in cluster.get("Pod", each["name"])["metadata"] for each in candidates]


def test_candidates_go_in_order_until_enough_is_freed_and_count_while_they_leave(cluster, node):
    pods = [running(cluster, node) for _ in range(3)]
    assert ask(cluster, node, pods, gib=2) == ("Freed", ["Evicted", "Evicted"])
    assert eventually(lambda: event_messages(cluster, "evictPodSuccess", pods[0]["name"])) == [
        f"Evicted. BEMemoryEvict on Node {node} needs 2048Mi of memory: memory is at 91%; "
        "this pod frees 1024Mi of memory"
    ]
    assert ask(cluster, node, pods, gib=2) == ("Freed", ["Leaving", "Leaving"])
    assert leaving(cluster, *pods) == [True, True, False]


def test_a_disruption_budget_keeps_its_pod_and_the_next_candidate_goes(cluster, node):
    guarded, other = running(cluster, node, BE | {"app": "guarded"}), running(cluster, node)
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "guarded"}}}
    cluster.create(
        {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "one"}, "spec": spec}
    )
    status = {"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1}
    cluster.patch("PodDisruptionBudget", "one", {"status": status}, subresource="status")
    assert ask(cluster, node, [guarded, other]) == ("Freed", ["DisruptionBudget", "Evicted"])
    assert leaving(cluster, guarded, other) == [False, True]
    assert "budget one" in eventually(lambda: event_messages(cluster, "evictPodFail", guarded["name"]))[0]


def test_a_node_cannot_have_pods_evicted_that_are_not_its_to_take(cluster, node):
    pods = [
        running(cluster, "elsewhere"),
        running(cluster, node, {keys.QOS_CLASS: "LS"}),
        running(cluster, node, {}),
        running(cluster, node, annotations={keys.EVICTION_POLICY: '["BECPUEvict"]'}),
        running(cluster, node, priorityClassName="system-cluster-critical"),
    ]
    assert ask(cluster, node, pods) == ("Short", ["Spared"] * 5)
    assert not any(leaving(cluster, *pods))
    assert pods[0]["name"] in eventually(lambda: event_messages(cluster, "EvictionRefused", node))[0]
    eventually(lambda: event_messages(cluster, "EvictionShort", node))


def test_a_new_pod_of_the_same_name_and_names_that_no_pod_can_have_are_gone(cluster, node):
    pod = running(cluster, node)
    others = [
        pod | {"uid": str(uuid.uuid4())},
        pod | {"name": ".."},
        pod | {"name": "a/b"},
        pod | {"namespace": "%"},
    ]
    assert ask(cluster, node, others, gib=5) == ("Short", ["Gone"] * 4)
    assert leaving(cluster, pod) == [False]


async def test_a_pod_that_is_replaced_between_the_check_and_the_eviction_stays(cluster, node):
    old = running(cluster, node)

    def replace_the_pod():
        cluster.delete("Pod", old["name"])
        cluster.create(objects.pod(old["name"], labels=BE, nodeName=node))

    async with Client(load_connection(cluster.kubeconfig), before_write=replace_the_pod) as client:
        assert await fates_through(evictor_of(client), node, [old]) == ["Gone"]
    assert leaving(cluster, old) == [False]


@pytest.mark.parametrize(("took_effect", "fates"), [(True, ["Evicted"]), (False, ["Failed", "Evicted"])])
async def test_after_an_internal_error_the_pod_shows_whether_the_next_must_go(
    cluster, node, took_effect, fates
):
    pods = [running(cluster, node) for _ in range(2)]

    class FailingOnce(Client):
        async def create(self, resource, obj, **options):
            is_first = obj["metadata"]["name"] == pods[0]["name"]
            answer = await super().create(resource, obj, dry_run=is_first and not took_effect, **options)
            if is_first:
                raise refusal(500, reason="", message="etcdserver: request timed out")
            return answer

    async with FailingOnce(load_connection(cluster.kubeconfig)) as client:
        assert await fates_through(evictor_of(client), node, pods) == fates
    assert leaving(cluster, *pods) == [took_effect, not took_effect]


async def test_an_eviction_whose_answer_was_lost_is_reported_as_one_at_the_next_look(cluster, node):
    class Deaf(Client):
        async def create(self, *arguments, **options):
            await super().create(*arguments, **options)
            raise Unreachable("no answer")

    pods = [running(cluster, node) for _ in range(2)]
    async with Deaf(load_connection(cluster.kubeconfig)) as client:
        evictor = evictor_of(client)
        with pytest.raises(Unreachable):
            await fates_through(evictor, node, pods)
        assert await fates_through(evictor, node, pods) == ["Evicted"]
        assert await fates_through(evictor, node, pods) == ["Leaving"]
    assert leaving(cluster, *pods) == [True, False]


def test_a_node_whose_nodeslo_has_eviction_off_gets_none(cluster):
    node = new_node(cluster, evict="no")
    assert ask(cluster, node, [running(cluster, node)]) == ("Short", ["Spared"])


@pytest.mark.parametrize("age", [31, -600], ids=["old", "from the future"])
def test_a_request_that_is_not_of_now_is_not_acted_on(cluster, node, age):
    pod = running(cluster, node)
    assert ask(cluster, node, [pod], age=age) == ("Expired", [])
    assert leaving(cluster, pod) == [False]


def test_a_kind_that_the_chart_does_not_list_only_reports(cluster, node):
    pod = running(cluster, node, {keys.EVICTION_ENABLED: "true"}, priorityClassName="koord-mid")
    service = running(cluster, node, {keys.EVICTION_ENABLED: "true", keys.QOS_CLASS: "LS"})
    assert ask(cluster, node, [service, pod], kind="MemoryEvict") == (
        "KindNotAllowed",
        ["Spared", "WouldEvict"],
    )
    assert leaving(cluster, pod) == [False]
    [message] = eventually(lambda: event_messages(cluster, "EvictionNotAllowed", node))
    assert message.startswith(
        f"The chart value eviction.kinds lacks MemoryEvict. It would evict: default/{pod['name']}."
    )


def test_a_new_leader_repeats_no_request_and_the_rate_limit_spans_nodes(cluster, manager, node):
    late = running(cluster, node, {})
    assert ask(cluster, node, [late]) == ("Short", ["Spared"])
    cluster.patch("Pod", late["name"], {"metadata": {"labels": BE}})
    manager.restart()
    first, second = new_node(cluster), new_node(cluster)
    pods = [running(cluster, first) for _ in range(PER_MINUTE - 1)]
    last_two = [running(cluster, second) for _ in range(2)]
    assert ask(cluster, first, pods, gib=len(pods))[0] == "Freed"
    assert ask(cluster, second, last_two, gib=2) == ("RateLimited", ["Evicted"])
    holds(lambda: leaving(cluster, late, *last_two) == [False, True, False], seconds=0.5)
