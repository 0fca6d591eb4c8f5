import json
import sys

import pytest

from cotenant.api.errors import InvalidField
from cotenant.kube.kubeconfig_files import access_from_files

API_VERSION = "client.authentication.k8s.io/v1"
ANSWER = {"apiVersion": API_VERSION, "kind": "ExecCredential", "status": {"token": "s3cret"}}
PLUGIN = {
    "apiVersion": API_VERSION,
    "command": sys.executable,
    "args": ["-c", f"print({json.dumps(ANSWER)!r})"],
}


def write(path, *, user=None, cluster=None):
    config = {
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"} | (cluster or {})}],
        "users": [{"name": "u", "user": user or {}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    }
    path.write_text(json.dumps(config))
    return path


def test_an_empty_file_in_the_list_does_not_stop_a_plugin(tmp_path):
    (tmp_path / "empty").touch()
    paths = [tmp_path / "empty", write(tmp_path / "config", user={"exec": PLUGIN})]
    assert access_from_files(paths, None)[0].token == "s3cret"


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"user": {"auth-provider": "s3cret name"}}, "user: its plugin could not be used"),
        ({"user": {"tokenFile": "two-lines"}}, "tokenFile: has a character that no token has"),
        ({"cluster": {"tls-server-name": ".example.com"}}, "tls-server-name: is not a host's name"),
        ({"cluster": {"tls-server-name": "a" * 64}}, "tls-server-name: is not a host's name"),
    ],
)
def test_a_mistake_is_named_before_it_can_crash_a_call(tmp_path, entries, message):
    (tmp_path / "two-lines").write_text("s3cret\ns3cret\n")
    with pytest.raises(InvalidField, match=message) as caught:
        access_from_files([write(tmp_path / "config", **entries)], None)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("name", ["kubernetes", "api.example.com.", "10.0.0.1", "fd00::1"])
def test_a_server_may_go_by_a_name_or_an_address(tmp_path, name):
    path = write(tmp_path / "config", cluster={"tls-server-name": name})
    assert access_from_files([path], None)[0].tls_server_name == name


def test_a_path_that_cannot_even_be_looked_up_is_named(tmp_path):
    with pytest.raises(InvalidField, match="cannot be read"):
        access_from_files([tmp_path / ("a" * 300)], None)
