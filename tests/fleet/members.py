"""Joining members to a hub, and reading their status."""

from tests.fleet.recount import by_value, recount
from tests.support import objects
from tests.support.waiting import eventually


def put_secret(hub, name, kubeconfig):
    metadata = {"name": name, "namespace": hub.namespace}
    hub.apply(
        {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"kubeconfig": kubeconfig}}
    )


def join(hub, name, kubeconfig=None):
    if kubeconfig is not None:
        put_secret(hub, name, kubeconfig)
    cluster = {
        "apiVersion": "fleet.cotenant.dev/v1alpha1",
        "kind": "MemberCluster",
        "metadata": {"name": name},
    }
    hub.create(cluster | {"spec": {"kubeconfigSecretRef": {"name": name}}})


def status_of(hub, name):
    return hub.get("MemberCluster", name)["status"]


def wait_for(hub, name, **wanted):
    """Wait for conditions, each given as "True" or "True/Reason". Return the status with conditions by type."""

    def check():
        status = status_of(hub, name)
        conditions = {each["type"]: each for each in status["conditions"]}
        for kind, state in wanted.items():
            assert f"{conditions[kind]['status']}/{conditions[kind]['reason']}".startswith(state), conditions
        return status | conditions

    return eventually(check)


def wait_for_recount(hub, name, member):
    """Wait until the status is current and equals a fresh count."""
    expected = recount(member.list("Node"), member.list("Pod"))

    def check():
        status = wait_for(hub, name, Stale="False")
        assert by_value(status) == expected
        return status

    return eventually(check)


def add_pod(member, name, cpu="100m", **spec):
    return member.create(objects.pod(name, resources={"requests": {"cpu": cpu}}, **spec))
