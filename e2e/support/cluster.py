"""The cluster as a user sees it, through kubectl."""

import json
import os
from collections.abc import Callable
from typing import Any

from cotenant.api.objects import Object
from cotenant.sandbox.errors import SandboxError
from e2e.lab.host import run
from tests.support.waiting import eventually

# An emulated CPU takes a minute to start a Python process, and the host may be busy.
PATIENCE_SECONDS = int(os.environ.get("E2E_PATIENCE", 300))
NAMESPACE = "koordinator-system"


def kubectl(*arguments: Any, stdin: Object | None = None) -> str:
    return run(
        "kubectl", *map(str, arguments), stdin=json.dumps(stdin).encode() if stdin else b"", timeout=900
    )


def get(*arguments: str) -> Any:
    return json.loads(kubectl("get", *arguments, "--output=json"))


def apply(*objects: Object) -> None:
    kubectl("apply", "--filename=-", stdin={"apiVersion": "v1", "kind": "List", "items": objects})


def settles(assertions: Callable[[], object], *, timeout: float = PATIENCE_SECONDS) -> None:
    """Repeat `assertions` until none fails. A command that fails counts as a failed assertion."""

    def passed() -> bool:
        try:
            assertions()
        except SandboxError as error:
            raise AssertionError(str(error)) from None
        return True

    eventually(passed, timeout=timeout, interval=2)


def equals(read: Callable[[], object], expected: object, *, timeout: float = PATIENCE_SECONDS) -> None:
    def check() -> None:
        assert read() == expected

    settles(check, timeout=timeout)


def wait_ready(*pods: str) -> None:
    def ready() -> None:
        for pod in pods:
            status = get("pod", pod)["status"]
            conditions = {each["type"]: each["status"] for each in status.get("conditions", [])}
            assert conditions.get("Ready") == "True", f"{pod}: {status}"

    settles(ready, timeout=2 * PATIENCE_SECONDS)


def delete_pods(*pods: str) -> None:
    kubectl("delete", "pod", *pods, "--ignore-not-found", "--grace-period=1")


def execute(pod: str, script: str, container: str = "main") -> str:
    return kubectl("exec", pod, "--container", container, "--", "sh", "-ec", script).strip()


def annotate(pod: str, key: str, value: Object | list[str] | None) -> None:
    kubectl(
        "annotate", "pod", pod, "--overwrite", f"{key}-" if value is None else f"{key}={json.dumps(value)}"
    )


def event_messages(pod: str, reason: str) -> list[str]:
    selector = f"involvedObject.uid={get('pod', pod)['metadata']['uid']},reason={reason}"
    return [event["message"] for event in get("events", "--field-selector", selector)["items"]]


def run_of(pod: str) -> tuple[str, int]:
    """Return the pod's phase, and how often its containers have been restarted."""
    status = get("pod", pod)["status"]
    return status["phase"], sum(each["restartCount"] for each in status.get("containerStatuses", []))


def is_unschedulable(pod: str) -> bool:
    conditions = get("pod", pod)["status"].get("conditions", [])
    return [each.get("reason") for each in conditions] == ["Unschedulable"]


def the_node() -> Object:
    [node] = get("nodes")["items"]
    return dict(node)
