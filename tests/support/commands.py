"""Running a command as a user does: in a pipe, or on a terminal."""

import contextlib
import json
import os
import pty
import re
import subprocess
import sys
import termios
from pathlib import Path

COTENANT = Path(sys.executable).with_name("cotenant")
# No test may fall back on the developer's own cluster.
_NO_CLUSTER = {"KUBECONFIG": os.devnull}


def cotenant(*arguments, stdin=b"", cwd=None, env=None):
    """Return the CompletedProcess, with its output as text. `stdin` is bytes, text or an object."""
    text = stdin if isinstance(stdin, bytes | str) else json.dumps(stdin)
    done = subprocess.run(
        [COTENANT, *map(str, arguments)],
        input=text if isinstance(text, bytes) else text.encode(),
        env=os.environ | _NO_CLUSTER | (env or {}),
        capture_output=True,
        cwd=cwd,
        timeout=300,
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def on_terminal(*arguments, columns=100):
    """Return the exit code, and all that the command wrote to a terminal of this width."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (50, columns))
    inherited = {name: os.environ[name] for name in os.environ.keys() - {"NO_COLOR", "COLUMNS", "LINES"}}
    env = inherited | _NO_CLUSTER | {"TERM": "xterm"}
    written = b""
    with subprocess.Popen(
        [COTENANT, *map(str, arguments)], stdin=theirs, stdout=theirs, stderr=theirs, env=env
    ) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # Linux ends a terminal's output with EIO.
            while chunk := os.read(ours, 65536):
                written += chunk
    os.close(ours)
    return process.returncode, written.decode()


def as_seen(written):
    """Return a terminal's text without its colours, and without the lines that were erased."""
    written = re.sub(r"\r\n[^\n]*\x1b\[1A", "", written)  # Back up to the line before.
    lines = [line.rpartition("\x1b[2K")[2] for line in written.split("\r\n")]
    return "\n".join(re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", line).rstrip() for line in lines)
