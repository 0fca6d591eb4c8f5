"""The same files and variables must make us the same user of the same server as they make kubectl."""

import base64
import json
import os
import shutil
import sys

import pytest

from cotenant.api.errors import InvalidField
from cotenant.cli.cluster_call import call_cluster
from cotenant.kube import connection as connection_module
from cotenant.kube.connection import load_connection
from cotenant.kube.errors import Unreachable
from tests.kube.test_connection import token_of, whoami
from tests.support.tunnel import Tunnel

VERSION = "client.authentication.k8s.io/v1"
NOBODY_HOME = "https://127.0.0.1:1"
ONLY_BY_PROXY = "api.cotenant.invalid:6443"


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith("KUBE"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def tokens(module_member):
    return {name: token_of(module_member, name) for name in ("dev", "prod")}


@pytest.fixture
def cluster(module_member):
    authority = str(module_member.plane.directory / "ca.crt")
    return {"server": module_member.url, "certificate-authority": authority}


@pytest.fixture
def both(module_member, monkeypatch):
    """Return who kubectl is, and who we are, with these files in KUBECONFIG."""

    async def ask(*paths, context=None):
        monkeypatch.setenv("KUBECONFIG", listed := os.pathsep.join(map(str, paths)))
        flags = ["--output=jsonpath={.status.userInfo.username}", f"--context={context or ''}"]
        theirs = module_member.kubectl("auth", "whoami", *flags, env={"KUBECONFIG": listed}).stdout
        return theirs.rpartition(":")[2], await whoami(load_connection(context=context))

    return ask


def write(path, *, current=None, **kinds):
    """`kinds` maps `cluster`, `user` and `context` to their entries by name."""
    config = {
        f"{kind}s": [{"name": name, kind: entry} for name, entry in entries.items()]
        for kind, entries in kinds.items()
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(config | {"apiVersion": "v1", "kind": "Config", "current-context": current}))
    return path


def whole(path, name, cluster, user, *, user_name=None):
    user_name = user_name or name
    context = {"cluster": name, "user": user_name}
    return write(path, current=name, cluster={name: cluster}, user={user_name: user}, context={name: context})


def answer(token):
    return json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": {"token": token}})


def plugin(command, *arguments, **more):
    entry = {"apiVersion": VERSION, "interactiveMode": "Never", "command": command, "args": arguments}
    return {"exec": entry | more}


def printing(token):
    return plugin("echo", answer(token))


@pytest.mark.parametrize("user_name", [None, "shared"])
@pytest.mark.parametrize("kind", ["exec", "token"])
async def test_the_first_file_decides_server_and_user(both, cluster, tokens, tmp_path, kind, user_name):
    user = printing if kind == "exec" else lambda token: {"token": token}
    dev = whole(tmp_path / "dev", "dev", cluster, user(tokens["dev"]), user_name=user_name)
    prod = whole(
        tmp_path / "prod", "prod", {"server": NOBODY_HOME}, user(tokens["prod"]), user_name=user_name
    )
    assert await both(dev, prod) == ("dev", "dev")


async def test_an_entry_is_taken_whole_from_one_file(both, cluster, tokens, tmp_path):
    first = write(tmp_path / "first", user={"u": printing(tokens["dev"])}, cluster={"u": cluster})
    second = whole(tmp_path / "second", "u", cluster | {"proxy-url": NOBODY_HOME}, {"token": tokens["prod"]})
    assert await both(tmp_path / "absent", first, second) == ("dev", "dev")


async def test_a_named_context_wins_over_the_current_one(both, cluster, tokens, tmp_path):
    paths = [whole(tmp_path / name, name, cluster, printing(token)) for name, token in tokens.items()]
    assert await both(*paths, context="prod") == ("prod", "prod")


async def test_a_token_wins_over_a_plugin(both, cluster, tokens, tmp_path):
    path = whole(tmp_path / "config", "c", cluster, {"token": tokens["dev"]} | printing(tokens["prod"]))
    assert await both(path) == ("dev", "dev")


async def test_a_plugin_is_found_beside_its_file_and_told_what_kubectl_tells(both, cluster, tokens, tmp_path):
    settings = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "dev"}}
    variables = [{"name": "ANSWER", "value": answer(tokens["dev"])}]
    user = plugin("./login", str(tmp_path / "told"), env=variables, provideClusterInfo=True)
    path = whole(tmp_path / "folder" / "config", "c", cluster | {"extensions": [settings]}, user)
    script = path.with_name("login")
    script.write_text('#!/bin/sh\nprintf "%s\\n" "$KUBERNETES_EXEC_INFO" >>"$1"; echo "$ANSWER"\n')
    script.chmod(0o700)
    assert await both(path) == ("dev", "dev")
    theirs, *_, ours = map(json.loads, (tmp_path / "told").read_text().split())
    assert ours == theirs


async def test_a_plugin_may_give_a_certificate(both, module_member, cluster, tmp_path):
    folder = module_member.plane.directory
    status = {
        "clientCertificateData": (folder / "admin.crt").read_text(),
        "clientKeyData": (folder / "admin.key").read_text(),
    }
    printed = json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": status})
    user = plugin(sys.executable, "-c", f"print({printed!r})")
    assert await both(whole(tmp_path / "config", "c", cluster, user)) == ("admin", "admin")


def test_two_entries_of_one_name_in_a_file_are_refused(module_member, cluster, tokens, tmp_path):
    path = whole(tmp_path / "config", "c", cluster, {"token": tokens["dev"]})
    config = json.loads(path.read_text())
    config["users"].append({"name": "c", "user": {"token": tokens["prod"]}})
    path.write_text(json.dumps(config))
    assert "duplicate name" in module_member.kubectl("version", f"--kubeconfig={path}", check=False).stderr
    with pytest.raises(InvalidField, match='users: has 2 entries named "c"'):
        load_connection(path)


async def test_a_renewal_keeps_to_the_context_of_the_start(cluster, tokens, tmp_path, monkeypatch):
    connection = load_connection(whole(tmp_path / "config", "dev", cluster, printing(tokens["dev"])))
    whole(tmp_path / "config", "prod", {"server": NOBODY_HOME}, printing(tokens["prod"]))
    monkeypatch.setattr(connection_module, "RENEW_SECONDS", 0)
    assert await whoami(connection) == "dev"


def test_in_a_pod_a_command_prefers_the_home_file_and_a_process_the_account(
    module_member, cluster, tokens, tmp_path, monkeypatch
):
    async def token_in_use(client):
        return client.connection.access.token

    shutil.copy(cluster["certificate-authority"], tmp_path)
    (tmp_path / "token").write_text(tokens["prod"])
    monkeypatch.setattr(connection_module, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", module_member.plane.address)
    assert call_cluster(None, None, token_in_use) == tokens["prod"]
    write(tmp_path / ".kube" / "config")
    assert call_cluster(None, None, token_in_use) == tokens["prod"]
    whole(tmp_path / ".kube" / "config", "dev", cluster, {"token": tokens["dev"]})
    assert call_cluster(None, None, token_in_use) == tokens["dev"]
    assert load_connection().access.token == tokens["prod"]


@pytest.mark.parametrize("named_in", ["proxy-url", "HTTPS_PROXY"])
async def test_a_proxy_gets_its_own_password_and_no_token(
    both, cluster, tokens, tmp_path, monkeypatch, named_in
):
    with Tunnel(cluster["server"]) as tunnel:
        url = tunnel.url.replace("//", "//me:s3%40cret@")
        cluster |= {"server": f"https://{ONLY_BY_PROXY}", "tls-server-name": "localhost"}
        if named_in == "proxy-url":
            cluster["proxy-url"] = url
            monkeypatch.setenv("NO_PROXY", "*")  # It limits the variables only.
        monkeypatch.setenv("HTTPS_PROXY", url if named_in == "HTTPS_PROXY" else NOBODY_HOME)
        assert await both(whole(tmp_path / "config", "c", cluster, {"token": tokens["dev"]})) == (
            "dev",
            "dev",
        )
    assert len(tunnel.requests) >= 2
    for request in tunnel.requests:
        assert request.startswith(f"CONNECT {ONLY_BY_PROXY} ")
        assert f"Proxy-Authorization: Basic {base64.b64encode(b'me:s3@cret').decode()}" in request
        assert tokens["dev"] not in request


async def test_loopback_is_not_sent_to_the_environments_proxy(both, cluster, tokens, tmp_path, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", NOBODY_HOME)
    assert await both(whole(tmp_path / "config", "c", cluster, {"token": tokens["dev"]})) == ("dev", "dev")


async def test_a_proxy_that_refuses_or_is_away_is_named_without_its_password(cluster, tmp_path):
    with Tunnel(cluster["server"], refusal=407) as tunnel:
        cluster["proxy-url"] = tunnel.url.replace("//", "//me:s3cret@")
        connection = load_connection(whole(tmp_path / "config", "c", cluster, {}))
        with pytest.raises(Unreachable, match=r"the proxy for \S+ answered with HTTP 407") as refused:
            await whoami(connection)
    with pytest.raises(Unreachable, match=f"through the proxy {tunnel.url} failed") as away:
        await whoami(connection)
    assert "s3cret" not in f"{refused.value} {away.value}"
