import base64
import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.api.errors import InvalidField
from cotenant.policy.members.kubeconfig import member_access


def kubeconfig(cluster=(), user=(), **top):
    return {
        "clusters": [{"name": "c", "cluster": {"server": "https://member.invalid:6443", **dict(cluster)}}],
        "users": [{"name": "u", "user": {"token": "s3cret", **dict(user)}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
    } | top


def access(content, key="kubeconfig"):
    raw = content if isinstance(content, bytes) else json.dumps(content).encode()
    data = {"kubeconfig": base64.b64encode(raw).decode()}
    return member_access({"metadata": {"namespace": "hub", "name": "east"}, "data": data}, key)


def test_a_self_contained_kubeconfig_with_one_context_is_taken():
    got = access(
        kubeconfig({"certificate-authority-data": "Q0E=", "tls-server-name": "kubernetes"}, {"exec": None})
    )
    assert (got.server, got.token, got.authority) == ("https://member.invalid:6443", "s3cret", b"CA")
    assert got.tls_server_name == "kubernetes"
    assert "s3cret" not in repr(got)


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (kubeconfig(user={"exec": {"command": "aws"}}), "exec: would run a program"),
        (kubeconfig(user={"exec": {}}), "exec: would run a program"),
        (kubeconfig(user={"auth-provider": {"name": "gcp"}}), "auth-provider: would run a program"),
        (kubeconfig(user={"tokenFile": "token"}), "tokenFile: would read a file"),
        (kubeconfig(user={"client-certificate": "a.crt"}), "client-certificate: would read a file"),
        (kubeconfig(user={"client-key": "a.key"}), "client-key: would read a file"),
        (kubeconfig({"certificate-authority": "ca.crt"}), "certificate-authority: would read a file"),
        (kubeconfig(user={"as": "admin"}), "as: is not supported"),
        (kubeconfig(user={"token": "s3cret\r\nHost: other"}), "token: has a character"),
        (kubeconfig(user={"client-key-data": "s3cret!"}), "client-key-data: is not base64"),
        (kubeconfig({"server": "file:///token"}), "server: is not a plain URL"),
        (kubeconfig({"server": "https://me:s3cret@member.invalid"}), "server: is not a plain URL"),
        (kubeconfig({"server": "https://member.invalid:99999"}), "server: is not a plain URL"),
        (kubeconfig({"server": "https://member.invalid/?watch=1"}), "server: is not a plain URL"),
        (kubeconfig({"proxy-url": "socks5://me:s3cret@proxy.invalid"}), "proxy-url: is not a plain URL"),
        (kubeconfig(**{"current-context": "other"}), 'contexts: has no entry named "other"'),
        (kubeconfig(contexts=[]), "current-context: is not set"),
        (b'{"users": [{"token": "s3cret" ]', "kubeconfig: is not valid YAML or JSON"),
        (b"\xff\xfe", "kubeconfig: is not valid YAML or JSON"),
        (b"s3cret", "contexts: is not a list"),
        (b"#" * 300_000, "kubeconfig: is larger than 256 KiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_secret_field_and_cause_and_no_credential(content, told):
    with pytest.raises(InvalidField) as refusal:
        access(content)
    assert str(refusal.value).startswith(f"Secret hub/east: {told}")
    assert "s3cret" not in str(refusal.value)


def test_a_missing_key_is_told_with_those_that_exist():
    with pytest.raises(InvalidField, match=r'data.value: is missing \(its keys: \["kubeconfig"\]\)'):
        access(kubeconfig(), key="value")


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "user", "context"]), inner)
    ),
    max_leaves=4,
)


def entries(*names):
    return st.dictionaries(st.sampled_from(names), values, max_size=2)


@given(
    entries("server", "proxy-url", "tls-server-name", "certificate-authority-data"),
    entries("token", "client-key-data"),
    entries("users", "clusters", "contexts", "current-context"),
)
def test_any_shape_gives_an_access_or_a_clear_refusal(cluster, user, top):
    with contextlib.suppress(InvalidField):
        assert access(kubeconfig(cluster, user, **top)).server == "https://member.invalid:6443"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_kubeconfig_that_windows_has_saved_is_taken(encoding):
    text = json.dumps(kubeconfig(), indent=2).replace("\n", "\r\n")
    assert access(text.encode(encoding)).token == "s3cret"
