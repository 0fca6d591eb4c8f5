"""Install, test, upgrade and uninstall with the real Helm."""

from cotenant.api import keys
from cotenant.sandbox import samples
from cotenant.sandbox.children import LOOPBACK
from tests.chart.releases import NAMESPACE, install, inventory, uninstall
from tests.support import objects
from tests.support.waiting import eventually

CONFIG = {"resource-qos-config": '{"clusterStrategy": {"lsClass": {"memoryQOS": {"enable": true}}}}'}
KEPT = {
    "ConfigMap/slo-controller-config",
    "CustomResourceDefinition/clustercolocationprofiles.config.koordinator.sh",
    "CustomResourceDefinition/memberclusters.fleet.cotenant.dev",
    "CustomResourceDefinition/nodemetrics.slo.koordinator.sh",
    "CustomResourceDefinition/nodeslos.slo.koordinator.sh",
    *(f"PriorityClass/koord-{tier}" for tier in ("prod", "mid", "batch", "free")),
}


def helm_test(cluster):
    return cluster.helm("test", "cotenant", "-n", NAMESPACE, "--logs", check=False)


def point_webhooks_at(cluster, port):
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        patch = []
        for index, webhook in enumerate(cluster.get(kind, "cotenant")["webhooks"]):
            where, route = f"/webhooks/{index}/clientConfig", webhook["clientConfig"]["service"]["path"]
            patch.append({"op": "remove", "path": f"{where}/service"})
            patch.append({"op": "add", "path": f"{where}/url", "value": f"https://{LOOPBACK}:{port}{route}"})
        cluster.patch(kind, "cotenant", patch, type="json")


def mutating_webhooks(cluster):
    return cluster.get("MutatingWebhookConfiguration", "cotenant")["webhooks"]


def ca_bundles(cluster):
    return [(webhook["name"], webhook["clientConfig"]["caBundle"]) for webhook in mutating_webhooks(cluster)]


def test_one_command_installs_a_working_system_and_uninstall_leaves_only_what_users_need(member, nodes):
    before = inventory(member)
    nodes.real |= {"manager", "webhook"}
    install(member, {"webhook": {"replicas": 1}})

    member.kubectl("-n", NAMESPACE, "patch", "configmap", keys.CONFIG_MAP, "-p", f"data: {CONFIG}")
    eventually(lambda: member.get("NodeSLO", "b")["spec"]["resourceQOSStrategy"]["lsClass"])

    member.create(samples.profile())
    eventually(lambda: len(mutating_webhooks(member)) == 2 and ca_bundles(member))
    secret, bundles = member.get("Secret", "cotenant-webhook-tls", namespace=NAMESPACE), ca_bundles(member)
    install(member, {"webhook": {"replicas": 1}, "agent": {"allowCpuIdle": True}})
    assert member.get("ConfigMap", keys.CONFIG_MAP, namespace=NAMESPACE)["data"] == CONFIG
    assert member.get("Secret", "cotenant-webhook-tls", namespace=NAMESPACE)["data"] == secret["data"]
    assert ca_bundles(member) == bundles

    member.delete("ClusterColocationProfile", "batch")
    eventually(lambda: len(mutating_webhooks(member)) == 1)
    point_webhooks_at(member, nodes.webhook_port)
    tested = helm_test(member)
    assert tested.returncode == 0, tested.stdout + tested.stderr
    assert "ok     the API server reaches the webhook" in tested.stdout
    assert "ok     each Node has a NodeSLO" in tested.stdout

    # One that the manager has made anew is not Helm's, and must go all the same.
    member.delete("Secret", "cotenant-webhook-tls", namespace=NAMESPACE)
    eventually(lambda: member.find("Secret", "cotenant-webhook-tls", namespace=NAMESPACE))
    member.kubectl("patch", "nodeslo", "a", "--type=merge", "-p", "spec: {cpuBurstStrategy: {policy: auto}}")
    eventually(lambda: member.get("NodeSLO", "a")["status"]["overrides"])
    assert "Nodes restored: 2, left: 0" in uninstall(member)
    eventually(lambda: inventory(member) - before == KEPT)
    assert member.get("ConfigMap", keys.CONFIG_MAP, namespace=NAMESPACE)["data"] == CONFIG
    assert member.get("NodeSLO", "a")["spec"]["cpuBurstStrategy"]["policy"] == "auto"
    assert not member.get("NodeSLO", "a").get("status")


def test_the_config_outlives_a_forced_upgrade_a_rollback_and_a_reinstall(member, nodes):
    install(member)
    member.apply(objects.config_map(CONFIG, namespace=NAMESPACE), field_manager="kubectl")
    install(member, {"logLevel": "debug"}, "--force-conflicts")
    member.helm("rollback", "cotenant", "1", "-n", NAMESPACE)
    uninstall(member, "--no-hooks")
    install(member)
    assert member.get("ConfigMap", keys.CONFIG_MAP, namespace=NAMESPACE)["data"] == CONFIG


def test_a_config_that_was_there_first_is_left_alone(member, nodes):
    member.create(objects.namespace(NAMESPACE))
    mine = member.create(objects.config_map(CONFIG, namespace=NAMESPACE))
    install(member)
    install(member)
    assert member.get("ConfigMap", keys.CONFIG_MAP, namespace=NAMESPACE) == mine


def test_a_hub_runs_the_fleet_alone_in_a_restricted_namespace(member, nodes):
    member.create(objects.namespace(NAMESPACE, **{"pod-security.kubernetes.io/enforce": "restricted"}))
    before = inventory(member)
    nodes.real.add("fleet")
    install(member, {name: {"enabled": False} for name in ("manager", "webhook", "agent")})
    assert [pod["spec"]["containers"][0]["name"] for pod in member.list("Pod")] == ["fleet"]
    assert helm_test(member).returncode == 0
    uninstall(member)
    eventually(
        lambda: inventory(member) - before == {"CustomResourceDefinition/memberclusters.fleet.cotenant.dev"}
    )


def test_the_wrappers_folder_stays_mounted_when_it_is_switched_off_so_that_it_can_be_removed(member, nodes):
    install(member, {"agent": {"runcWrapper": {"enabled": True, "directory": "/srv/containerd/bin"}}})
    install(member)
    agent = member.get("DaemonSet", "cotenant-agent", namespace=NAMESPACE)["spec"]["template"]["spec"]
    restore = member.get("PodTemplate", "cotenant-restore", namespace=NAMESPACE)["template"]["spec"]
    assert "--runc-wrapper" not in agent["containers"][0]["args"]
    for spec in (agent, restore):
        assert "/srv/containerd/bin" in [volume["hostPath"]["path"] for volume in spec["volumes"]]
