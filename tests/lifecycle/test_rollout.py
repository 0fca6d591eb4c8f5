import pytest

from cotenant.lifecycle.selftest import rollout_problem


def deployment(*, replicas, updated, ready, seen=2):
    status = {
        "replicas": replicas,
        "updatedReplicas": updated,
        "readyReplicas": ready,
        "observedGeneration": seen,
    }
    return {"kind": "Deployment", "metadata": {"generation": 2}, "spec": {"replicas": 2}, "status": status}


def daemon_set(*, updated, ready):
    status = {"desiredNumberScheduled": 3, "updatedNumberScheduled": updated, "numberReady": ready}
    return {"kind": "DaemonSet", "metadata": {"generation": 2}, "status": status | {"observedGeneration": 2}}


@pytest.mark.parametrize(
    ("workload", "expected"),
    [
        pytest.param(deployment(replicas=2, updated=2, ready=2), "", id="all new and ready"),
        pytest.param(deployment(replicas=2, updated=2, ready=1), "1 of 2", id="one crashes"),
        pytest.param(deployment(replicas=3, updated=1, ready=2), "0 of 2", id="old pods hide a bad upgrade"),
        pytest.param(deployment(replicas=2, updated=2, ready=2, seen=1), "2 of 2", id="the status is stale"),
        pytest.param(daemon_set(updated=3, ready=3), "", id="an agent on each node"),
        pytest.param(daemon_set(updated=3, ready=2), "2 of 3", id="an agent is not ready"),
        pytest.param(daemon_set(updated=1, ready=3), "1 of 3", id="agents are out of date"),
    ],
)
def test_rollout_problem(workload, expected):
    assert (rollout_problem(workload) or "")[:6] == expected
