"""What the journal holds after a delivery to a replayed runtime, also when the kubelet cuts in."""

import pytest

from cotenant.agent.runtime_values import Update, deliver
from cotenant.api.journal import Handover, RuntimeChange
from cotenant.linux.journal import Journal
from tests.support.nri_runtime import Container, NriRuntime, Sandbox

CGROUP = "/kubepods/pod1/c"
SHARES = {"cpu.shares": RuntimeChange("2", "512")}
MEMORY = {"memory.max": RuntimeChange("8192", "4096")}


@pytest.mark.parametrize(
    ("kubelets", "expected"),
    [
        pytest.param({}, SHARES, id="undisturbed"),
        pytest.param(MEMORY, SHARES | MEMORY, id="another file"),
        pytest.param(
            {"cpu.shares": RuntimeChange("100", "1024")},
            {"cpu.shares": RuntimeChange("100", None)},
            id="the same file, whose value is then unknown",
        ),
    ],
)
async def test_an_update_by_the_kubelet_during_a_delivery_keeps_its_original(
    tmp_path_factory, kubelets, expected
):
    folder = tmp_path_factory.mktemp("n")  # A socket's path must be short.
    journal = Journal(folder / "journal", "boot")
    journal.add(Handover("c", CGROUP, {}, {"memory.min": RuntimeChange("0", "4096")}))
    runtime = NriRuntime(folder / "nri", on_update=lambda _: journal.add(Handover("c", CGROUP, {}, kubelets)))
    sandbox = Sandbox("s", "uid", "web", "/kubepods/pod1")
    runtime.run_sandbox(sandbox)
    runtime.create(Container("c", sandbox, "main", CGROUP))
    values = {"cpu.shares": "512", "memory.min": "0"}
    runtime.start()
    try:
        update = Update(pod_uid="uid", container_id="c", cgroup=CGROUP, changes=SHARES, values=values)
        await deliver(runtime.path, journal, [update])
    finally:
        runtime.stop()
        journal.close()
    assert runtime.containers["c"].resources == {"shares": 512, "memory.min": "0"}
    assert journal.record.runtime["c"].files == expected
