"""`explain -f -o json` is public, down to the order and the wording of its rows."""

import hashlib
import json

import pytest

from tests.cli.explain_inputs import ROOT, explained, inputs

SAVED, INPUTS = json.loads((ROOT / "tests/saved/explain.json").read_text()), inputs()


@pytest.mark.parametrize("name", SAVED)
def test_the_output_is_the_saved_one(name):
    found = explained(*INPUTS[name])
    if isinstance(SAVED[name], str):
        digest = hashlib.sha256(json.dumps(found, separators=(",", ":")).encode()).hexdigest()[:16]
        assert digest == SAVED[name], found
    else:
        assert json.dumps(found, indent=1) == json.dumps(SAVED[name], indent=1)
