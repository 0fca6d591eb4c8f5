import asyncio
import base64
import json
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime

import pytest
import yaml
from kubernetes.config.kube_config import KubeConfigLoader

from cotenant.api.errors import InvalidField
from cotenant.api.parsing.kubeconfig import Access
from cotenant.kube import exec_plugin
from cotenant.kube.connection import Connection, load_connection
from cotenant.kube.kubeconfig_files import access_from_files
from tests.kube.test_kubeconfig_files import ANSWER, API_VERSION, write
from tests.support.commands import cotenant


@pytest.fixture(autouse=True)
def _no_terminal(monkeypatch):
    monkeypatch.setattr(exec_plugin.os, "isatty", lambda _: False)


def shell(script, **more):
    return {"exec": {"apiVersion": API_VERSION, "command": "sh", "args": ["-c", script]} | more}


def printing(**changes):
    return shell(f"echo '{json.dumps(ANSWER | changes)}'")


@pytest.mark.parametrize(
    ("user", "message"),
    [
        (shell("echo s3cret; echo 'SSO session\n expired' >&2; exit 3"), "3 and said: SSO session expired;"),
        (shell("", command="no-such-plugin", installHint="Get it\nhere"), r"cannot be run .*; Get it here"),
        (shell("echo s3cret"), "printed no ExecCredential"),
        (shell("head -c 2000000 /dev/zero"), "printed more than 1 MiB"),
        (printing(status=None), "printed no ExecCredential"),
        (printing(status={"clientKeyData": "s3cret"}), "neither a token nor a certificate with its key"),
        (printing(status={"token": "s3cret\u00e9"}), "has a character that no token has"),
        (printing(apiVersion="v0"), 'answered in "v0"'),
        (shell("", interactiveMode="Always"), "needs a terminal"),
        (shell("", args="s3cret"), r"exec: Expected .* at `\$.args`"),
        (shell("", env=[{"name": "a=b", "value": "s3cret"}]), "cannot be given its arguments or variables"),
    ],
)
def test_a_failing_plugin_gives_its_own_error(tmp_path, user, message):
    with pytest.raises(InvalidField, match=message) as caught:
        access_from_files([write(tmp_path / "config", user=user)], None)
    assert "s3cret" not in str(caught.value)


def test_a_command_shows_what_the_plugin_said(tmp_path):
    path = write(tmp_path / "config", user=shell("echo 'please log in' >&2; exit 1"))
    done = cotenant("status", "--kubeconfig", path)
    assert done.returncode == 1
    assert "please log in" in done.stderr
    assert "NoneType" not in done.stderr


def test_a_plugin_that_hangs_is_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(exec_plugin, "UNATTENDED_SECONDS", 0.1)
    with pytest.raises(InvalidField, match="took over"):
        access_from_files([write(tmp_path / "config", user=shell("exec sleep 600"))], None)


@pytest.mark.parametrize(
    ("seconds_left", "rejected", "runs"), [(3600, False, 1), (3600, True, 2), (0, False, 2)]
)
async def test_a_plugin_runs_again_when_its_token_ends_or_is_refused(tmp_path, seconds_left, rejected, runs):
    end = datetime.fromtimestamp(time.time() + seconds_left, UTC).isoformat()
    user = printing(status={"token": "t", "expirationTimestamp": end})
    user["exec"]["args"][1] += f"; echo >>{tmp_path}/runs"
    connection = load_connection(write(tmp_path / "config", user=user))
    connection._renewed_at -= 600
    await connection.credentials(rejected=rejected)
    assert len((tmp_path / "runs").read_text()) == runs


async def test_one_slow_login_serves_all_callers_and_outlasts_the_one_that_began_it():
    def log_in():
        logins.append(done.wait(60))
        return access.with_(token="new")

    logins, done = [], threading.Event()
    access = Access("test", "https://127.0.0.1:1", token="old")
    connection = Connection(access, log_in)
    connection._renewed_at -= 600
    first, *refused = [asyncio.create_task(connection.credentials(rejected=True)) for _ in range(3)]
    await asyncio.sleep(0)
    first.cancel()
    assert (await connection.credentials()).token == "old"
    done.set()
    assert [each.token for each in await asyncio.gather(*refused)] == ["new", "new"]
    assert logins == [True]


async def test_a_renewal_that_fails_gives_the_plugins_error(tmp_path):
    user = printing()
    user["exec"]["args"][1] += f"; mkdir {tmp_path}/once"
    connection = load_connection(write(tmp_path / "config", user=user))
    connection._renewed_at -= 600
    with pytest.raises(InvalidField, match="exited with 1 and said: mkdir"):
        await connection.credentials()


def test_a_login_that_hangs_does_not_hold_up_the_exit():
    script = """
import asyncio, threading
from cotenant.kube import connection

async def main():
    hanging = connection.Connection(connection.Access("test", "https://127.0.0.1:1"), threading.Event().wait)
    await asyncio.wait([asyncio.create_task(hanging.credentials())], timeout=0.1)
    print(threading.active_count())

connection.RENEW_SECONDS = -1
asyncio.run(main())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60) == "2\n"


def oidc(subject, expires):
    claims = base64.urlsafe_b64encode(json.dumps({"sub": subject, "exp": expires}).encode()).decode()
    return {"auth-provider": {"name": "oidc", "config": {"id-token": f"e30.{claims.rstrip('=')}.c2ln"}}}


def test_an_oidc_token_comes_from_the_first_file_and_its_successor_goes_back_there(tmp_path, monkeypatch):
    fresh = oidc("dev", 2**33)
    token = fresh["auth-provider"]["config"]["id-token"]
    paths = [write(tmp_path / "dev", user=oidc("dev", 1)), write(tmp_path / "prod", user=oidc("prod", 2**33))]
    before = paths[1].read_text()
    # In place of the call to an identity provider.
    monkeypatch.setattr(
        KubeConfigLoader, "_refresh_oidc", lambda _, entry: entry["config"].value.update({"id-token": token})
    )
    assert access_from_files(paths, None)[0].token == token
    assert yaml.safe_load(paths[0].read_text())["users"][0]["user"] == fresh
    assert paths[1].read_text() == before
