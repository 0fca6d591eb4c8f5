import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml

from cotenant.api.errors import InvalidField
from cotenant.kube import connection as connection_module
from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
from cotenant.kube.errors import Unreachable
from cotenant.sandbox.pki import Authority


async def whoami(connection):
    review = json.dumps({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}).encode()
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    async with Client(connection) as client, client.request("POST", path, body=review) as response:
        return (await response.json())["status"]["userInfo"]["username"].rpartition(":")[2]


def token_of(member, account):
    member.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account}})
    return member.token(account, namespace="default")


def rewrite(member, path, *, user=None, cluster=None):
    config = yaml.safe_load(member.kubeconfig.read_text())
    config["users"][0]["user"] = user or config["users"][0]["user"]
    config["clusters"][0]["cluster"] |= cluster or {}
    path.write_text(yaml.safe_dump(config))
    return path


async def test_in_a_pod_a_rotated_token_is_read_again(member, tmp_path, monkeypatch):
    shutil.copy(member.plane.directory / "ca.crt", tmp_path)
    (tmp_path / "token").write_text(token_of(member, "old"))
    monkeypatch.setattr(connection_module, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", member.plane.address)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(member.plane.port))
    connection = load_connection()
    assert await whoami(connection) == "old"

    (tmp_path / "token").write_text(token_of(member, "new"))
    monkeypatch.setattr(connection_module, "RENEW_SECONDS", 0)

    assert await whoami(connection) == "new"


async def test_a_rejected_token_is_read_again_at_once(member, tmp_path):
    (tmp_path / "token").write_text("expired")
    connection = load_connection(rewrite(member, tmp_path / "config", user={"tokenFile": "token"}))
    (tmp_path / "token").write_text(token_of(member, "new"))
    connection._renewed_at -= 2  # Renewals are a second apart at least.
    assert await whoami(connection) == "new"


async def test_files_of_kubeconfig_merge_and_paths_are_relative_to_their_file(member, tmp_path, monkeypatch):
    (tmp_path / "keys").mkdir()
    for name in ("admin.crt", "admin.key"):
        shutil.copy(member.plane.directory / name, tmp_path / "keys")
    user = {
        "name": member.plane.directory.name,
        "user": {"client-certificate": "admin.crt", "client-key": "admin.key"},
    }
    (tmp_path / "keys" / "users").write_text(yaml.safe_dump({"users": [user]}))
    rest = rewrite(member, tmp_path / "rest", user={"token": "loses"})
    monkeypatch.setenv(
        "KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "absent", tmp_path / "keys/users", rest]))
    )
    assert await whoami(load_connection()) == "admin"


async def test_the_users_own_kubeconfig_may_run_a_plugin(member, tmp_path):
    version = "client.authentication.k8s.io/v1"
    answer = {
        "apiVersion": version,
        "kind": "ExecCredential",
        "status": {"token": token_of(member, "plugged")},
    }
    plugin = {"apiVersion": version, "command": "echo", "args": [json.dumps(answer)]}
    assert (
        await whoami(load_connection(rewrite(member, tmp_path / "config", user={"exec": plugin})))
        == "plugged"
    )

    with pytest.raises(InvalidField, match="its plugin gave no credentials"):
        load_connection(rewrite(member, tmp_path / "config", user={"exec": plugin | {"command": "false"}}))


async def test_the_servers_certificate_and_name_are_checked(member, tmp_path):
    (tmp_path / "other.crt").write_bytes(Authority().certificate)
    other_authority = {"certificate-authority-data": None, "certificate-authority": "other.crt"}
    for cluster in (other_authority, {"tls-server-name": "other.invalid"}):
        with pytest.raises(Unreachable, match="certificate verify failed"):
            await whoami(load_connection(rewrite(member, tmp_path / "config", cluster=cluster)))
    for cluster in (other_authority | {"insecure-skip-tls-verify": True}, {"tls-server-name": "localhost"}):
        assert await whoami(load_connection(rewrite(member, tmp_path / "config", cluster=cluster))) == "admin"


def test_mistakes_are_named(member, tmp_path):
    path = tmp_path / "config"
    with pytest.raises(InvalidField, match="cannot be read"):
        load_connection(path)
    with pytest.raises(InvalidField, match='contexts: has no entry named "prod"'):
        load_connection(member.kubeconfig, "prod")
    with pytest.raises(InvalidField, match="holds no PEM certificate"):
        load_connection(rewrite(member, path, cluster={"certificate-authority-data": "Q0E="}))
    with pytest.raises(InvalidField, match="client-certificate-data: is not a PEM certificate"):
        load_connection(rewrite(member, path, user={"client-certificate-data": "Q0E="}))


def test_a_plain_kubeconfig_loads_no_heavy_library(member):
    script = (
        "import sys, pathlib, cotenant.kube.informer, cotenant.kube.connection as c;"
        "c.load_connection(pathlib.Path(sys.argv[1]));"
        "print({'kubernetes', 'pydantic', 'google.protobuf'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, member.kubeconfig], text=True) == "set()\n"
