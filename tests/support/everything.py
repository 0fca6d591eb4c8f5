"""A node on which every feature has something to do."""

from collections import Counter

from cotenant.agent.metrics import DIFFERENCES
from tests.support import objects
from tests.support.agents import GIB, MEMORY_QOS, batch_pod, service_pod

NORMALIZED = {"node.koordinator.sh/cpu-normalization-ratio": "2"}
CPU_QOS = {"cpuQOS": {"enable": True, "schedIdle": 1}}
SPEC = {
    "resourceQOSStrategy": {
        "policies": {"cpuPolicy": "coreSched"},
        "lsClass": {"memoryQOS": MEMORY_QOS | {"oomKillGroup": 1}, "cpuQOS": {"enable": True}},
        "beClass": CPU_QOS | {"memoryQOS": {"enable": True}, "resctrlQOS": {"enable": True}},
    },
    "resourceUsedThresholdWithBE": {"enable": True, "cpuSuppressPolicy": "cfsQuota"},
    "cpuBurstStrategy": {"policy": "auto"},
    "systemStrategy": {"watermarkScaleFactor": 50, "minFreeKbytesFactor": 100},
    "hostApplications": [{"name": "db", "qos": "LS"}],
}


def pods():
    """By name: the pod, and how it runs."""
    annotations = {
        "memory-policy.nri.io/pod": "{mode: MPOL_BIND, nodes: 1}",
        "koordinator.sh/blkioQOS": '{"a": 1}',
    }
    return {
        "web": (service_pod("web", annotations=annotations), {"cores": 2, "memory": 10 * GIB}),
        "job": (batch_pod("job"), {"cores": 0.5}),
        "vm": (batch_pod("vm", kata_handler="kata"), {"memory": GIB // 4, "handler": "kata"}),
        "hog": (
            objects.pod("hog", labels={"koordinator.sh/qosClass": "BE"}, resources={}),
            {"memory": 2 * GIB},
        ),
    }


def populate(rig, *names):
    """Each container gets one process."""
    running = {name: rig.run(pod, **how) for name, (pod, how) in pods().items() if name in names or not names}
    for pid, each in enumerate(running.values(), start=5_000_000):
        if not each.sandbox.handler:
            rig.kernel.cookies[pid] = 0
            rig.host.write(each.cgroups["main"], "cgroup.procs", pid)
    return running


def held(rig):
    """Return all that an agent can set, by path."""
    counters = (
        "cpu.stat",
        "memory.stat",
        "memory.current",
        "memory.usage_in_bytes",
        "cpuacct.usage",
        ".pressure",
    )
    found = {path: text for path, text in rig.host.snapshot().items() if not path.endswith(counters)}
    found |= {
        f"node/vm.{each.name}": each.read_text().strip() for each in (rig.host.root / "proc/sys/vm").iterdir()
    }
    return found | {
        f"{pid}/cookie": str(cookie) for pid, cookie in rig.kernel.cookies.items() if pid >= 5_000_000
    }


def differences():
    """Return what the observers of this process count, by file."""
    return +Counter({each.labels["file"]: each.value for each in DIFFERENCES.collect()[0].samples})


def fill_the_journal(rig):
    """Run until every section of the journal has an entry. Return what the node held without the agent."""
    running = populate(rig, "web", "hog", "job")
    before = held(rig)
    with rig.connected():
        rig.run(batch_pod("late"))
    web = running["web"].cgroups["main"]
    rig.host.throttled = {web}
    rig.rounds(2, workers=("reconcile", "sample", "backstop"))
    with rig.journal.edit() as record:
        record.released.add(web)
        record.static_pods["uid"], record.stopping = "kube-system/etcd", [running["job"].cgroup + "/ended"]
    rig.restart()
    rig.rounds(3, workers=("reconcile", "sample", "backstop"))
    return before
