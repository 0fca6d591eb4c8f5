from types import SimpleNamespace

import pytest

from cotenant.fleet.probe import probe_health, probe_version
from cotenant.kube.errors import Unreachable, refusal


def client(**answers):
    async def read(path, *, max_bytes):
        answer = answers.get(path[1:], 404)
        if isinstance(answer, bytes):
            return answer
        raise refusal(answer, reason="", message="no") if answer else Unreachable("no")

    return SimpleNamespace(read=read)


@pytest.mark.parametrize(
    ("answers", "reason"),
    [
        pytest.param({"readyz": b"ok"}, "ClusterReady", id="ready"),
        pytest.param({"healthz": b"ok"}, "ClusterReady", id="a server without readyz is asked for healthz"),
        pytest.param(
            {"readyz": 500, "healthz": b"ok"}, "ClusterNotReady", id="500 is unready, not unreachable"
        ),
        pytest.param({"readyz": 401}, "StatusCollectionFailed", id="bad credentials"),
        pytest.param({"readyz": 0}, "ClusterNotReachable", id="no answer"),
    ],
)
async def test_health(answers, reason):
    assert (await probe_health(client(**answers)))[0].reason == reason


@pytest.mark.parametrize(
    ("answer", "version"),
    [
        (b'{"gitVersion": "v1.33.2+k3s1"}', "v1.33.2+k3s1"),
        (b'{"gitVersion": "\\u001b[2J"}', ""),
        (b"?", ""),
        (403, ""),
    ],
)
async def test_only_a_plausible_version_is_taken(answer, version):
    assert await probe_version(client(version=answer)) == version
