"""`join`, `clusters` and `unjoin` between real API servers."""

import base64
import json
import signal
from types import SimpleNamespace

import pytest
import yaml

from cotenant.lifecycle import member_account
from cotenant.sandbox.children import Children
from cotenant.sandbox.tools import ensure_tools
from tests.fleet.members import add_pod, join, wait_for, wait_for_recount
from tests.support import objects
from tests.support.cluster import Cluster, Refused
from tests.support.commands import COTENANT, as_seen, cotenant, on_terminal
from tests.support.inspecting import ask, read_text
from tests.support.proxy import Proxy
from tests.support.tunnel import Tunnel
from tests.support.waiting import eventually

ACCOUNT_KINDS = ("ServiceAccount", "Secret", "ClusterRole", "ClusterRoleBinding")


def run(verb, name, hub, member, *flags):
    return cotenant(
        verb, name, "--kubeconfig", hub.kubeconfig, "--member-kubeconfig", member.kubeconfig, *flags
    )


def made_by_join(cluster):
    selector = "app.kubernetes.io/managed-by=cotenant-join"
    return [kind for kind in ACCOUNT_KINDS for _ in cluster.list(kind, labelSelector=selector)]


def stored_kubeconfig(hub, name):
    secret = hub.get("Secret", f"cotenant-member-{name}", namespace=hub.namespace)
    return yaml.safe_load(base64.b64decode(secret["data"]["kubeconfig"]))


def stored_user(hub, name):
    return stored_kubeconfig(hub, name)["users"][0]["user"]


def add_node(member, name, cpu, ready="True"):
    conditions = [{"type": "Ready", "status": ready}]
    member.create(objects.node(name, status={"allocatable": {"cpu": cpu}, "conditions": conditions}))


def refusal(call, *arguments):
    try:
        call(*arguments)
    except Refused as refused:
        return refused.code
    return None


def test_a_member_is_joined_listed_followed_and_removed(hub, member, processes, tmp_path):
    offered = {
        "cpu": "8",
        "memory": "16Gi",
        "kubernetes.io/batch-cpu": "4000",
        "kubernetes.io/batch-memory": "6Gi",
    }
    ready = [{"type": "Ready", "status": "True"}]
    member.create(objects.node("n1", status={"allocatable": offered, "conditions": ready}))
    add_pod(member, "web", "1500m", nodeName="n1")
    member.create(objects.pod("job", resources={"limits": {"kubernetes.io/batch-cpu": "500"}}, nodeName="n1"))
    processes.start("fleet")

    joined = run("join", "east", hub, member)

    assert (joined.returncode, joined.stdout.splitlines()[-1]) == (0, "east is watched: 1 node, 2 pods.")
    assert "join again to renew it" in joined.stderr
    user = stored_user(hub, "east")
    assert user.keys() == {"token"}
    assert user["token"] not in joined.stdout + joined.stderr
    account = Cluster(member.plane, token=user["token"])
    assert len(account.list("Pod")) == 2
    assert (refusal(account.list, "Secret"), refusal(account.delete, "Pod", "web")) == (403, 403)

    join(hub, "west")
    wait_for(hub, "west", Ready="False/SecretNotFound")
    listed = cotenant("clusters", "--kubeconfig", hub.kubeconfig)
    print(joined.stdout, joined.stderr, listed.stdout)
    lines = [" ".join(line.split()) for line in listed.stdout.splitlines()]
    assert (listed.returncode, lines[0]) == (1, "NAME READY NODES PODS CPU MEMORY BATCH-CPU BATCH-MEMORY AGE")
    assert lines[1].startswith("east True 1/1 0/2 1.5/8 0/16Gi 0.5/4 0/6Gi ")
    assert lines[2:5] == [
        "west False - - - - - - -",
        "TOTAL - 1/1 0/2 1.5/8 0/16Gi 0.5/4 0/6Gi -",
        "The total leaves out: west",
    ]
    assert "Secret koordinator-system/west does not exist" in lines[5]
    assert "The total leaves out: west" in as_seen(on_terminal("clusters", "--kubeconfig", hub.kubeconfig)[1])

    with Children() as children:
        command = [COTENANT, "clusters", "--watch", "-ojson", "--kubeconfig", hub.kubeconfig]
        watch = children.start("watch", command, directory=tmp_path)

        def pod_totals():
            shown = map(json.loads, watch.log_path.read_text().split("\n")[:-1])
            return [each["total"]["figures"]["pods"]["total"] for each in shown]

        eventually(pod_totals)
        add_pod(member, "one-more")
        eventually(lambda: pod_totals() == [2, 3])
        watch.process.send_signal(signal.SIGINT)
        assert watch.process.wait(60) == 0

    assert "is taken" in run("join", "east", hub, hub).stderr
    assert "is not the cluster at" in run("unjoin", "east", hub, hub).stderr
    assert run("unjoin", "east", hub, member).returncode == 0
    assert (made_by_join(member), made_by_join(hub), hub.find("MemberCluster", "east")) == ([], [], None)
    eventually(lambda: refusal(account.list, "Pod") in (401, 403))
    assert "no such member" in run("unjoin", "east", hub, member).stderr

    by_hand = cotenant("unjoin", "west", "--hub-only", "--kubeconfig", hub.kubeconfig, "-o", "json")
    assert json.loads(by_hand.stdout)["hub"] == ["MemberCluster west"]
    assert "join has not made them" in by_hand.stdout


@pytest.fixture
def told(hub, monkeypatch):
    """Run `join` or `unjoin` in this process, where it need not wait for a token controller."""
    monkeypatch.setattr(member_account, "TOKEN_CONTROLLER_SECONDS", 0)
    return lambda verb, name, member, *flags: read_text(
        hub, verb, name, f"--member-kubeconfig={member.kubeconfig}", *flags
    )


@pytest.fixture
def proxy(member):
    with Proxy(member.url) as running:
        yield running


def test_a_cluster_with_several_names_counts_once_and_outlasts_each(hub, member, processes, proxy, told):
    add_node(member, "n1", "8")
    processes.start("fleet")
    join(hub, "manual", proxy.kubeconfig(member.kubeconfig))
    wait_for(hub, "manual", Stale="False")

    assert told("join", "east", member).count("also joined as manual;") == 1
    assert told("join", "west", member).count("also joined as") == 1

    shown = ask(hub, "clusters")
    assert [each["sameAs"] for each in shown["members"]] == [None, "east", "east"]
    assert (shown["total"]["figures"]["cpuMillicores"]["allocatable"], shown["exit"]) == (8000, 0)
    assert "west: it is the same cluster as east" in read_text(hub, "clusters")

    hub.patch("MemberCluster", "manual", {"spec": {"kubeconfigSecretRef": {"name": "cotenant-member-west"}}})
    tokens = {name: Cluster(member.plane, token=stored_user(hub, name)["token"]) for name in ("east", "west")}
    assert "stay, for manual" in told("unjoin", "west", member)
    assert "MemberCluster east deleted" in told("unjoin", "east", member)
    eventually(lambda: refusal(tokens["east"].list, "Pod") in (401, 403))
    add_pod(member, "later")
    assert len(tokens["west"].list("Pod")) == 1
    wait_for_recount(hub, "manual", member)
    assert "uses for another cluster" in told("join", "west", hub)

    hub.delete("MemberCluster", "manual")
    assert "cotenant-member-west deleted" in told("unjoin", "west", member)
    assert (made_by_join(member), made_by_join(hub)) == ([], [])


def test_nodes_that_are_cordoned_or_unready_are_no_room(hub, member, processes):
    for name, cpu, ready in (("open", "8", "True"), ("draining", "16", "True"), ("down", "32", "False")):
        add_node(member, name, cpu, ready)
        add_pod(member, f"on-{name}", f"{int(cpu) // 8}", nodeName=name)
    join(hub, "east", member.kubeconfig.read_text())
    processes.start("fleet")
    assert wait_for_recount(hub, "east", member)["schedulableSummary"]["allocatable"] == {"cpu": "24"}

    member.kubectl("cordon", "draining")

    assert wait_for_recount(hub, "east", member)["schedulableSummary"] == {
        "nodeNum": 1,
        "allocatable": {"cpu": "8"},
        "allocated": {"cpu": "1", "pods": "1"},
    }
    lines = read_text(hub, "clusters").splitlines()
    assert lines[2].startswith("TOTAL - 2/3 0/3 7/56 ")
    assert lines[-2:] == ["east 1 1/8 0/0 0/0 0/0", "TOTAL 1 1/8 0/0 0/0 0/0"]


def test_a_proxy_is_stored_used_by_the_fleet_and_kept(hub, member, processes, tmp_path, told):
    def stored_proxy():
        return stored_kubeconfig(hub, "east")["clusters"][0]["cluster"].get("proxy-url")

    with Tunnel(member.url) as admins, Tunnel(member.url) as hubs:
        config = yaml.safe_load(member.kubeconfig.read_text())
        config["clusters"][0]["cluster"]["proxy-url"] = admins.url
        proxied = SimpleNamespace(kubeconfig=tmp_path / "proxied")
        proxied.kubeconfig.write_text(yaml.safe_dump(config))
        assert f"your kubeconfig's proxy, {admins.url}" in told("join", "east", proxied, "--timeout=0")
        assert stored_proxy() == admins.url

        edited = stored_kubeconfig(hub, "east")
        edited["clusters"][0]["cluster"]["proxy-url"] = hubs.url
        data = {"stringData": {"kubeconfig": yaml.safe_dump(edited)}}
        hub.patch("Secret", "cotenant-member-east", data, namespace=hub.namespace)
        assert "keeps its own proxy" in told("join", "east", proxied, "--timeout=0")
        assert (stored_proxy(), hubs.requests) == (hubs.url, [])

        fleet = processes.start("fleet")
        wait_for(hub, "east", Stale="False")
        assert hubs.requests
        fleet.stop()

    told("join", "east", member, "--timeout=0", "--member-proxy-url=")
    assert stored_proxy() is None


def test_with_a_token_controller_the_token_lasts_and_a_second_join_changes_nothing(hub, member, tmp_path):
    controller = [
        *(ensure_tools() / "kube-controller-manager", f"--kubeconfig={member.kubeconfig}"),
        *("--controllers=serviceaccount-token", "--leader-elect=false", "--secure-port=0"),
        f"--service-account-private-key-file={member.plane.directory / 'service-account.key'}",
    ]
    with Children() as children:
        children.start("controller", controller, directory=tmp_path)
        eventually(
            lambda: (
                not json.loads(run("join", "east", hub, member, "--timeout=0", "-ojson").stdout)["warnings"]
            )
        )
        user = stored_user(hub, "east")

        again = run("join", "east", hub, member, "--timeout=1")

    assert again.returncode == 1
    assert "joined, but not watched after 1 s: it has no figures yet; see that the fleet" in again.stderr
    assert stored_user(hub, "east") == user
    assert Cluster(member.plane, token=user["token"]).list("Node") == []
    assert made_by_join(member) == list(ACCOUNT_KINDS)
    assert (
        "stays on the member"
        in cotenant("unjoin", "east", "--hub-only", "--kubeconfig", hub.kubeconfig).stderr
    )
    assert run("unjoin", "east", hub, member).returncode == 0
    assert made_by_join(member) == []


def test_a_join_that_cannot_work_touches_neither_end(hub, member):
    metadata = {"name": "cotenant-member-west", "namespace": hub.namespace}
    theirs = hub.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})
    failures = {
        "which join has not made": run("join", "west", hub, member),
        "there is no such kind": run("join", "east", member, hub),
        "never sent in the clear": run("join", "east", hub, member, "--member-server=http://127.0.0.1"),
        "proxy-url: ": run("join", "east", hub, member, "--member-proxy-url=no url"),
        "elsewhere": run("join", "east", hub, member, "-n", "elsewhere"),
    }
    for told, done in failures.items():
        assert (done.returncode, told in done.stderr) == (1, True), done.stderr
    assert (made_by_join(member), made_by_join(hub), hub.list("MemberCluster")) == ([], [], [])
    assert hub.get("Secret", metadata["name"], namespace=hub.namespace) == theirs


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param(["join", "east"], id="no member"),
        pytest.param(["join", "../East", "--member-context=c"], id="no valid name"),
        pytest.param(["unjoin", "east"], id="neither a member nor --hub-only"),
        pytest.param(["unjoin", "east", "--hub-only", "--member-context=c"], id="both"),
    ],
)
def test_wrong_usage(arguments):
    assert cotenant(*arguments).returncode == 2
