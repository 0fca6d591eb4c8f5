"""A journal outlives the agent that wrote it, and may come from an earlier or a later release."""

import json
from pathlib import Path

import pytest

from cotenant.agent.restore import NotRestored
from tests.support import everything
from tests.support.agents import batch_pod

SAVED = json.loads((Path(__file__).parents[1] / "saved/journal.json").read_text())


@pytest.fixture
def filled(protected):
    rig = protected(everything.SPEC, allow_cpu_idle=True, annotations=everything.NORMALIZED)
    return rig, everything.fill_the_journal(rig), rig.agent_host.journal_folder / "journal.json"


def test_the_agent_writes_the_saved_journal_and_restores_from_it(filled):
    rig, before, path = filled
    assert all(SAVED["journal"].values())
    assert json.loads(path.read_text()) == SAVED["journal"]
    assert SAVED["node"].items() <= everything.held(rig).items()

    path.write_text(json.dumps(SAVED["journal"]))
    assert rig.restore() == SAVED["restored"]
    assert before.items() <= everything.held(rig).items()


@pytest.mark.parametrize(
    ("later", "named"),
    [
        pytest.param({"qdiscs": {"eth0": [1]}}, "qdiscs", id="a section"),
        pytest.param(
            {"version": 2, "backends": {"tc": {"node": {"eth0": {"original": "", "value": "1"}}}}},
            "tc",
            id="a backend",
        ),
    ],
)
def test_what_a_later_release_has_noted_is_kept_and_the_node_is_not_called_restored(filled, later, named):
    rig, before, path = filled
    path.write_text(json.dumps(SAVED["journal"] | later))
    rig.restart()
    rig.run(batch_pod("new"))
    rig.round()
    assert len(json.loads(path.read_text())["files"]) > len(SAVED["journal"]["files"])
    with pytest.raises(NotRestored, match=f'^the journal lists "{named}", which this release cannot undo'):
        rig.restore()
    assert (later | {"version": 2}).items() <= json.loads(path.read_text()).items()
    assert before.items() <= everything.held(rig).items()


def test_an_empty_section_of_a_later_release_holds_up_no_restore(filled):
    rig, _, path = filled
    path.write_text(json.dumps(SAVED["journal"] | {"qdiscs": {}}))
    assert rig.restore() == SAVED["restored"]
