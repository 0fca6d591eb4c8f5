"""`doctor`'s check of the fleet."""

import base64
import json

import pytest
import yaml

from cotenant.inspection.doctor.fleet import token_problems
from tests.fleet.members import add_pod, join, wait_for
from tests.support.inspecting import ask


def found(hub):
    (check,) = (each for each in ask(hub, "doctor")["checks"] if each["name"] == "fleet")
    assert all(each["remedy"] for each in check["problems"])
    return check["result"], [
        (each["severity"], each["reason"], each["message"].split()[0]) for each in check["problems"]
    ]


def test_members_that_are_sound_broken_repeated_and_unwatched(hub, member, processes):
    join(hub, "east", member.kubeconfig.read_text())
    fleet = processes.start("fleet")
    wait_for(hub, "east", Stale="False")
    assert found(hub) == ("ok", [])

    add_pod(member, "absurd", "1e30")
    join(hub, "twin", member.kubeconfig.read_text())
    join(hub, "lost")
    wait_for(hub, "lost", Ready="False")
    for name in ("east", "twin"):
        wait_for(hub, name, Incomplete="True")
    hub.delete("Secret", "twin", namespace=hub.namespace)
    wait_for(hub, "twin", Stale="True")
    assert found(hub) == (
        "error",
        [
            ("error", "MemberStale", "lost:"),
            ("warning", "MemberIncomplete", "east:"),
            ("warning", "MemberStale", "twin:"),
            ("warning", "JoinedTwice", "east"),
        ],
    )

    fleet.stop()
    assert found(hub) == ("error", [("error", "NoFleetReplica", "no"), ("warning", "JoinedTwice", "east")])


def jwt(claims):
    return f"head.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.signature"


@pytest.mark.parametrize(
    ("token", "told"),
    [
        pytest.param(jwt({"exp": 29 * 86400}), ["east: its token ends in 29d"], id="within a month"),
        pytest.param(jwt({"exp": 31 * 86400}), [], id="later"),
        pytest.param(jwt({}), [], id="never"),
        pytest.param(jwt([]), [], id="odd claims"),
        pytest.param("opaque", [], id="no JWT"),
    ],
)
def test_a_token_that_ends_soon(token, told):
    kubeconfig = {
        "clusters": [{"name": "c", "cluster": {"server": "https://east.example"}}],
        "users": [{"name": "u", "user": {"token": token}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
    }
    data = {"kubeconfig": base64.b64encode(yaml.safe_dump(kubeconfig).encode()).decode()}
    secret = {"metadata": {"name": "s", "namespace": "n"}, "data": data}
    cluster = {
        "metadata": {"name": "east"},
        "spec": {"kubeconfigSecretRef": {"name": "s", "key": "kubeconfig"}},
    }
    assert [each.message for each in token_problems([cluster], {"s": secret}, now=0)] == told
