import subprocess
import sys


def test_the_fleets_own_code_builds_no_models():
    # The running process cannot show this, because typer loads pydantic to read the flags.
    script = "import sys, cotenant.fleet.process; print({'pydantic', 'kubernetes'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
