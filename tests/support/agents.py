"""A real `cotenant agent` under the chart's role, on a real API server and a node made of files."""

from cotenant.policy.admission.pods import prepare_pod
from tests.support import objects
from tests.support.cluster import Refused
from tests.support.waiting import eventually

BATCH = {"kubernetes.io/batch-cpu": "500", "kubernetes.io/batch-memory": "256Mi"}
SERVICE = {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"cpu": "2", "memory": "2Gi"}}
GIB = 1 << 30
BATCH_LIMITS = {"cpu.weight": "20", "cpu.max": "50000 100000", "memory.max": str(256 << 20)}
MEMORY_QOS = {"enable": True, "minLimitPercent": 50, "lowLimitPercent": 75, "throttlingPercent": 50}
PROTECTING = {"resourceQOSStrategy": {"lsClass": {"memoryQOS": MEMORY_QOS}}}
PROTECTED = {"memory.min": str(GIB // 2), "memory.low": str(GIB * 3 // 4)}
UNPROTECTED = {"memory.min": "0", "memory.low": "0", "memory.high": "max"}


def service_pod(name, **fields):
    return objects.pod(name, **{"resources": SERVICE} | fields)


def batch_pod(name, *, kata_handler=None, **fields):
    """Return it as the webhook leaves it."""
    usual = {"labels": {"koordinator.sh/qosClass": "BE"}, "resources": {"requests": BATCH, "limits": BATCH}}
    return prepare_pod(objects.pod(name, **usual | fields), kata_handler).pod


class AgentNode:
    """A Node, its NodeSLO and its agent. The test plays the manager, and `host` the kubelet and the runtime."""

    def __init__(self, cluster, processes, host, name):
        self.cluster, self.host, self.name = cluster, host, name
        self.agent = None
        self._processes = processes
        room = {"cpu": "4", "memory": "4Gi"}
        cluster.create(objects.node(name, status={"capacity": room, "allocatable": room}))
        version = "slo.koordinator.sh/v1alpha1"
        try:
            cluster.create({"apiVersion": version, "kind": "NodeSLO", "metadata": {"name": name}, "spec": {}})
        except Refused as refusal:
            if refusal.code != 409:  # Where a real manager runs, it can be the quicker one.
                raise

    def start(self, *flags, **options):
        self.agent = self._processes.start(
            "agent", f"--host-root={self.host.root}", *flags, node=self.name, **options
        )
        self.host.agents.append(self.agent)
        return self.agent

    def set_spec(self, spec):
        self.cluster.patch("NodeSLO", self.name, [{"op": "add", "path": "/spec", "value": spec}], type="json")

    def run(self, pod, *, handler=""):
        stored = self.cluster.create(pod | {"spec": pod["spec"] | {"nodeName": self.name}})
        running = self.host.run_pod(stored, handler=handler)
        self.cluster.patch("Pod", running.sandbox.name, {"status": running.status}, subresource="status")
        return running

    def remove(self, running):
        self.host.remove_pod(running)
        self.cluster.delete("Pod", running.sandbox.name)

    def wait_for(self, cgroup, expected):
        def check():
            assert {name: self.host.read(cgroup, name) for name in expected} == expected
            return True

        eventually(check)

    def features(self):
        listed = self.cluster.get("NodeSLO", self.name).get("status", {}).get("features", ())
        return {each["name"]: (each["state"], each["reason"]) for each in listed}

    def wait_for_features(self, **expected):
        def check():
            features = self.features()
            assert {name: features.get(name) for name in expected} == expected
            return True

        eventually(check)

    def wait_for_rounds(self, count):
        def rounds():
            return self.agent.metric("cotenant_agent_round_seconds_count")

        before = rounds()
        eventually(lambda: rounds() >= before + count)
