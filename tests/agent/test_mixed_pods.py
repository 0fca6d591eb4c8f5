"""Pods that have more than batch resources: ordinary sidecars, mid resources, annotations that do nothing."""

import json
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from cotenant.api.ignored_annotations import IGNORED_ANNOTATIONS
from cotenant.api.node.cgroup_files import INITIAL, LIMITS
from cotenant.cli.explain import app
from cotenant.linux.cgroups import size
from cotenant.policy.admission.pods import prepare_pod
from cotenant.policy.admission.profiles import apply_profiles, read_profile
from cotenant.policy.node.facts import TIER_OF_CLASS, AgentOptions, NodeFacts
from cotenant.policy.node.feature import POD, Node, Owner, Settings
from cotenant.policy.planning.planner import plan_pod
from cotenant.policy.planning.reading import pod_facts, sandbox_facts
from tests.support.agents import BATCH_LIMITS, GIB, batch_pod, service_pod

BATCH = {"kubernetes.io/batch-cpu": "1000", "kubernetes.io/batch-memory": "256Mi"}
MID = {"kubernetes.io/mid-cpu": "2000", "kubernetes.io/mid-memory": "1Gi"}
NATIVE = {"cpu": "2", "memory": "1Gi"}
PINNED = "scheduling.koordinator.sh/resource-status"


def container(name, amounts, **fields):
    return {"name": name, "resources": {"requests": amounts, "limits": amounts}, **fields}


def limits_of(values):
    return tuple((INITIAL | values)[name] for name in LIMITS)


def plans(pod, ratio=1):
    """Return the plan from the pod's spec, and that from its sandbox."""
    facts, node = (
        pod_facts(pod),
        Node(Settings({}), NodeFacts(cpu_ratio=Fraction(ratio)), AgentOptions()),
    )
    sandbox = sandbox_facts(uid="u", tier=TIER_OF_CLASS[facts.kube_class], **{"labels": {}} | pod["metadata"])
    return [plan_pod(each, node) for each in (facts, sandbox)]


def beside_a_sidecar():
    sidecar = container("proxy", NATIVE, restartPolicy="Always")
    return batch_pod("job", initContainers=[sidecar], containers=[container("main", BATCH)])


@pytest.mark.parametrize(("ratio", "quota"), [(1, 300000), (2, 250000)])
def test_the_pod_covers_an_ordinary_sidecar_whose_quota_is_not_normalized(ratio, quota):
    for plan in plans(beside_a_sidecar(), ratio):
        assert limits_of(plan.values()) == ("3072", f"{quota} 100000", str(GIB + (256 << 20)))
        assert {want.owner.name for want in plan.wants if want.owner != POD} == {"main"}


def test_koordinators_annotation_alone_does_not_size_a_pod_with_ordinary_resources():
    pod = beside_a_sidecar()
    del pod["metadata"]["annotations"]["cotenant.dev/batch-spec"]
    from_spec, from_sandbox = plans(pod)
    assert from_sandbox.values() == {}
    assert from_sandbox.values(Owner("container", "main")) == from_spec.values(Owner("container", "main"))


def test_the_pod_shrinks_only_after_its_sidecar_has():
    granted = {"name": "proxy", "resources": {"limits": {"memory": "2Gi"}}}
    plan, _ = plans(beside_a_sidecar() | {"status": {"initContainerStatuses": [granted]}})
    assert plan.values()["memory.max"] == str(2 * GIB + (256 << 20))


def test_an_init_containers_limits_do_not_cap_a_container_that_has_none():
    small = {"kubernetes.io/batch-cpu": "50", "kubernetes.io/batch-memory": "32Mi"}
    pod = batch_pod("job", initContainers=[container("setup", small)], containers=[{"name": "main"}])
    for plan in plans(pod):
        assert limits_of(plan.values()) == ("51", "max 100000", "max")
        assert limits_of(plan.values(Owner("container", "setup"))) == ("51", "5000 100000", str(32 << 20))


@pytest.mark.parametrize("labels", [{}, {"koordinator.sh/qosClass": "LS"}, {"koordinator.sh/qosClass": "BE"}])
def test_mid_limits_are_in_place_before_the_start_with_any_label(make_rig, labels):
    rig = make_rig({})
    with rig.connected():
        running = rig.run(batch_pod("job", labels=labels, containers=[container("main", MID)]))
    held = running.containers["main"].resources
    assert held == {"shares": 2048, "quota": 200000, "period": 100000, "limit": GIB}
    assert rig.host.values(running.cgroup, *BATCH_LIMITS) == ("79", "200000 100000", str(GIB))
    assert rig.round() == []
    assert rig.explain("job")["job/main", "memory.max"].rule == "the mid-memory limit"


@pytest.mark.parametrize(
    ("priority", "containers", "of_pod"),
    [
        ("koord-mid", {"containers": [container("main", NATIVE)]}, ("2048", "200000 100000", str(GIB))),
        (
            "koord-batch",
            {
                "initContainers": [container("setup", {"cpu": "50m", "memory": "32Mi"})],
                "containers": [{"name": "main"}],
            },
            ("51", "max 100000", "max"),
        ),
    ],
)
def test_a_pod_under_a_profile_has_the_limits_that_it_had_without(priority, containers, of_pod):
    spec = {"priorityClassName": priority, "qosClass": "BE" if priority == "koord-batch" else "LS"}
    profile = read_profile({"metadata": {"name": "p"}, "spec": spec})
    classes = {"koord-mid": {"value": 7000}, "koord-batch": {"value": 5000}}
    pod = prepare_pod(apply_profiles(service_pod("job", **containers), [profile], classes).pod).pod
    for plan in plans(pod):
        assert (TIER_OF_CLASS[plan.facts.kube_class], limits_of(plan.values())) == ("besteffort", of_pod)


@pytest.mark.parametrize("amounts", [BATCH, MID, NATIVE], ids=["batch", "mid", "ordinary"])
def test_a_limit_beyond_any_machine_is_no_limit(amounts):
    huge = {"name": "huge", "resources": {"requests": amounts, "limits": dict.fromkeys(amounts, "1e102")}}
    for plan in plans(batch_pod("job", containers=[container("main", BATCH), huge])):
        assert limits_of(plan.values())[1:] == ("max 100000", "max")
        assert plan.values(Owner("container", "main"))["memory.max"] == str(256 << 20)


def test_mid_requests_are_not_counted_as_batch_ones():
    pod = batch_pod("job", containers=[container("a", MID), container("b", NATIVE)])
    assert pod_facts(pod).lent_requests == {
        "kubernetes.io/mid-cpu": 2000,
        "kubernetes.io/mid-memory": GIB,
    }


LISTS = st.fixed_dictionaries(
    {},
    optional={"cpu": st.integers(1, 5000).map("{}m".format)}
    | {name: st.integers(1, 5000).map(str) for name in BATCH | MID if "cpu" in name}
    | {name: st.integers(1, 5000).map("{}Mi".format) for name in BATCH | MID | NATIVE if "memory" in name},
)


@given(
    st.lists(st.tuples(LISTS, st.sampled_from(["main", "init", "sidecar"])), max_size=4),
    st.sampled_from([1, "1.3"]),
)
def test_a_pods_limits_cover_every_container_and_its_sandbox_tells_the_same(shapes, ratio):
    regular, init = [container("z", BATCH)], []
    for index, (amounts, role) in enumerate(shapes):
        fields = {"restartPolicy": "Always"} if role == "sidecar" else {}
        (regular if role == "main" else init).append(container(f"c{index}", amounts, **fields))
    pod = batch_pod("job", containers=regular, initContainers=init)
    plan, from_sandbox = plans(pod, ratio)
    assert from_sandbox.values() == plan.values()
    for each in pod_facts(pod).containers:
        ours = plan.values(Owner("container", each.name))
        for name, kubelets in (
            ("cpu.max", each.cpu_limit and each.cpu_limit * 100),
            ("memory.max", each.memory_limit),
        ):
            assert size((INITIAL | plan.values())[name]) >= size(ours.get(name, str(kubelets)))


@pytest.mark.parametrize("key", IGNORED_ANNOTATIONS)
def test_status_and_explain_name_an_annotation_that_does_nothing(make_rig, key):
    rig = make_rig({})
    web = rig.run(
        service_pod("web", labels={"koordinator.sh/qosClass": "LSR"}, annotations={key: '{"cpuset": "0-1"}'})
    )
    rig.run(service_pod("asks-for-nothing", annotations={key: "{}"}))
    assert rig.round() == []
    assert rig.feature("podAnnotations") == ("Unsupported", "NotImplemented")
    row = rig.explain("web")["web", key]
    assert (row.state, row.rule) == ("Unsupported", IGNORED_ANNOTATIONS[key])
    rig.remove(web)
    rig.round()
    assert rig.feature("podAnnotations") is None


def test_explain_of_files_says_that_a_pin_is_ignored():
    pod = service_pod(
        "web", labels={"koordinator.sh/qosClass": "LSR"}, annotations={PINNED: '{"cpuset": "0-1"}'}
    )
    found = json.loads(CliRunner().invoke(app, ["-f", "-", "-o", "json"], input=json.dumps(pod)).stdout)
    assert [(each["name"], each["wanted"]) for each in found["settings"]] == [(PINNED, "ignored")]
    [warning] = found["warnings"]
    assert f"{PINNED} is not acted on: the pod is not pinned" in warning
