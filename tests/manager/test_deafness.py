"""Whatever ends the manager's watches, it says so, opens them again and catches up."""

import pytest

from tests.manager.test_nodeslo_faults import THRESHOLD, threshold
from tests.support import objects
from tests.support.nodeslos import set_config, wait_for_spec
from tests.support.saboteur import Saboteur
from tests.support.waiting import eventually


def test_the_manager_is_unready_while_deaf_and_then_catches_up(hub, processes):
    hub.create(objects.node("n1"))
    with Saboteur(hub) as proxy:
        manager = processes.start("manager", server=proxy.url)
        wait_for_spec(hub, "n1", {THRESHOLD: 65})
        for value, fault in enumerate(["error event", "garbled line", "503"], start=30):
            proxy.spoil(fault, "nodeslos", "configmaps")
            eventually(lambda: "watches: " in manager.get("/readyz")[1])
            hub.delete("NodeSLO", "n1")
            set_config(hub, threshold(value))
            proxy.mend()
            wait_for_spec(hub, "n1", {THRESHOLD: value})
            manager.wait_ready()
        proxy.spoil("error event", "nodeslos")
        eventually(lambda: "spoiled (HTTP 500)" in manager.get("/readyz")[1])
        hub.delete("NodeSLO", "n1")  # With no edit of the config, whose pass would find this too.
        proxy.mend()
        wait_for_spec(hub, "n1", {THRESHOLD: value})
        manager.wait_ready()
        hub.delete("NodeSLO", "n1")  # Only a live watch can tell this one.
        wait_for_spec(hub, "n1", {THRESHOLD: value})

        proxy.spoil("garbled line", "nodeslos")
        eventually(lambda: manager.get("/readyz")[0] == 503)
        assert manager.stop() == 0
    assert "holderIdentity" not in hub.get("Lease", "cotenant-manager", namespace=hub.namespace)["spec"]
    assert not [line for line in manager.complaints() if line["level"] != "warning"]
    assert "eyJ" not in manager.log()  # How every token starts.


def test_a_leader_that_cannot_read_its_config_is_unready(hub, processes):
    with Saboteur(hub) as proxy:
        proxy.spoil("403", "cotenant-last-good-config")
        manager = processes.start("manager", server=proxy.url, ready=False)
        eventually(lambda: "pass failed" in manager.log())
        eventually(lambda: "config: " in manager.get("/readyz")[1])
        proxy.mend()
        manager.wait_ready()


@pytest.fixture
def deep_nodeslos(hub):
    """Around each depth at which some copy or decoder runs out of stack."""
    names = {depth: f"deep-{depth}" for depth in (300, 600, 940, 980, 2000)}

    def patch(name, extensions):
        hub.kubectl(
            "patch", "nodeslo", name, "--type=merge", "-p", f'{{"spec":{{"extensions":{extensions}}}}}'
        )

    def deepen():
        for depth, name in names.items():
            wait_for_spec(hub, name, {THRESHOLD: 65})
            patch(name, '{"a":' * depth + "1" + "}" * depth)

    for name in names.values():
        hub.create(objects.node(name))
    yield deepen
    hub.kubectl(
        "delete", "nodes,nodeslos", *names.values(), "--ignore-not-found"
    )  # Too deep for our own client.


def test_deep_nodeslos_hide_no_other_from_a_watch_or_from_a_list(hub, deep_nodeslos, processes):
    def edits_are_heard():
        wait_for_spec(hub, "plain", {THRESHOLD: 65})
        hub.delete("NodeSLO", "plain")
        wait_for_spec(hub, "plain", {THRESHOLD: 65})

    hub.create(objects.node("plain"))
    manager = processes.start("manager")
    deep_nodeslos()
    edits_are_heard()
    manager.restart()
    edits_are_heard()
    set_config(hub, threshold(30))
    thresholds = ("get", "nodeslos", f"--output=jsonpath={{.items[*].spec.{THRESHOLD}}}")
    eventually(lambda: hub.kubectl(*thresholds).stdout.split() == ["30"] * 6, interval=1)
    assert manager.complaints() == []
