"""Load in running pods, and the kernel's counts of what it does."""

import contextlib
from collections.abc import Iterator

from cotenant.api.objects import Object
from cotenant.sandbox.errors import SandboxError
from e2e.support import release, workloads
from e2e.support.cluster import annotate, apply, execute, get, kubectl, settles
from e2e.support.node import Node

SPIN = "spike 1000 0"
THRESHOLDS = "resource-threshold-config"

_EVICTION_POLICY = "koordinator.sh/eviction-policy"


@contextlib.contextmanager
def running(pod: str, *loads: str) -> Iterator[list[str]]:
    """Run each as `probe LOAD`, with its output in /tmp/load. Yield their process ids in the pod."""
    pids = execute(pod, " ".join(f"probe {each} >/tmp/load 2>&1 & echo $!;" for each in loads)).split()
    try:
        yield pids
    finally:
        with contextlib.suppress(SandboxError):  # The pod may have been evicted or killed.
            execute(pod, f"kill -9 {' '.join(pids)}")


@contextlib.contextmanager
def strategy(key: str, fields: Object) -> Iterator[None]:
    release.set_config(key, {"clusterStrategy": fields})
    try:
        yield
    finally:
        release.set_config(key, None)


@contextlib.contextmanager
def profile(priority: str) -> Iterator[Object]:
    """Yield the labels that the profile selects, once the webhook applies it."""
    made = workloads.profile(priority)
    labels = made["spec"]["selector"]["matchLabels"]
    trial = workloads.pod("trial", workloads.container("main", {"limits": {"cpu": "1"}}), labels=labels)

    def is_in_force() -> None:
        assert f"/{priority}-cpu" in kubectl("create", "--dry-run=server", "-f-", "-ojson", stdin=trial)

    apply(made)
    try:
        settles(is_in_force)
        yield labels
    finally:
        kubectl("delete", "clustercolocationprofile", priority)


@contextlib.contextmanager
def lending(**fields: object) -> Iterator[None]:
    release.set_config("colocation-config", release.LEND_PLENTY | fields)
    try:
        yield
    finally:
        release.set_config("colocation-config", release.LEND_PLENTY)


@contextlib.contextmanager
def sparing_present_pods() -> Iterator[None]:
    """Keep eviction away from the pods that are there already."""
    names = [pod["metadata"]["name"] for pod in get("pods", "-l", "koordinator.sh/qosClass=BE")["items"]]
    for name in names:
        annotate(name, _EVICTION_POLICY, [])
    try:
        yield
    finally:
        for name in names:
            annotate(name, _EVICTION_POLICY, None)


def counters(node: Node, *paths: str) -> dict[str, int]:
    """Read files whose lines are a name and a number."""
    lines = (line.split() for line in node.run(f"cat {' '.join(paths)}").splitlines())
    return {words[0].rstrip(":"): int(words[1]) for words in lines}


def cores_used(node: Node, folder: str, seconds: int = 5) -> float:
    usage = "cpu.stat" if node.setup.cgroups == 2 else "cpuacct.usage"
    script = f"for at in 0 {seconds}; do sleep $at; head -qn1 /proc/uptime {folder}/{usage}; done"
    start, before, end, after = (line.split() for line in node.run(script).splitlines())
    unit = 1e6 if node.setup.cgroups == 2 else 1e9
    return (int(after[-1]) - int(before[-1])) / unit / (float(end[0]) - float(start[0]))


def memory_percent(node: Node) -> int:
    sizes = counters(node, "/proc/meminfo")
    return 100 - sizes["MemAvailable"] * 100 // sizes["MemTotal"]


@contextlib.contextmanager
def paused_agent(node: Node) -> Iterator[None]:
    pid = node.first_process(release.agent_container())
    node.run(f"kill -STOP {pid}")
    try:
        yield
    finally:
        node.run(f"kill -CONT {pid} || true")  # Its liveness probe may have ended it.


def have_systemd_rewrite(node: Node, *folders: str) -> None:
    """Set a property, as the kubelet does every minute, and reload. Both write every file of a slice."""
    for folder in folders:
        node.run(f"systemctl set-property --runtime {folder.rpartition('/')[2]} MemoryAccounting=yes")
    node.run("systemctl daemon-reload")


@contextlib.contextmanager
def watching_writes(node: Node, folders: list[str]) -> Iterator[list[str]]:
    """Yield a list that afterwards holds the files of these cgroups that anybody wrote to."""
    written: list[str] = []
    node.run(
        f"systemd-run --quiet --unit=writes -p StandardOutput=truncate:/run/writes probe writes {' '.join(folders)}"
    )
    try:
        yield written
        node.run("systemctl --quiet is-active writes")
    finally:
        written += node.run("systemctl stop writes; cat /run/writes").splitlines()
