"""The versions in `status`."""

import pytest

from cotenant.inspection.versions import version_of
from tests.support import objects
from tests.support.inspecting import ask, read_text

DIGEST = "sha256:" + "0123456789abcdef" * 4


@pytest.mark.parametrize(
    ("image", "version"),
    [
        ("cotenant:0.1.0", "0.1.0"),
        ("registry.example.com:5000/team/cotenant:0.1.0", "0.1.0"),
        ("registry.example.com:5000/cotenant", "latest"),
        (f"cotenant:0.1.0@{DIGEST}", "0.1.0@0123456789ab"),
        (f"registry.example.com:5000/cotenant@{DIGEST}", "@0123456789ab"),
    ],
)
def test_the_version_of_an_image(image, version):
    assert version_of(image) == version


def test_status_counts_running_pods_by_version_and_warns_of_a_mix(hub):
    def run(name, process, image, phase="Running"):
        labels = {"app.kubernetes.io/name": "cotenant", "app.kubernetes.io/component": process}
        pod = objects.pod(name, namespace=hub.namespace, labels=labels)
        pod["spec"]["containers"] = [{"name": "mesh", "image": "mesh:9"}, {"name": process, "image": image}]
        hub.create(pod)
        hub.patch("Pod", name, {"status": {"phase": phase}}, namespace=hub.namespace, subresource="status")

    run("manager", "manager", "cotenant:0.2.0")
    run("agent-a", "agent", "mirror.example.com/cotenant:0.2.0")
    run("evicted", "manager", "cotenant:0.1.0", phase="Failed")
    run("restore", "restore", "cotenant:0.1.0")
    same = {"manager": {"0.2.0": 1}, "agent": {"0.2.0": 1}}
    assert ask(hub, "status")["versions"] == {"processes": same, "mixed": False}
    assert "Version: 0.2.0 (manager, agent)" in read_text(hub, "status")

    run("agent-b", "agent", "cotenant:0.1.0")
    run("agent-c", "agent", "cotenant:0.1.0")
    mixed = same | {"agent": {"0.1.0": 2, "0.2.0": 1}}
    assert ask(hub, "status")["versions"] == {"processes": mixed, "mixed": True}
    text = read_text(hub, "status")
    assert "Version: mixed" in text
    assert "agent: 0.1.0 in 2 pods, 0.2.0 in 1 pod" in text
