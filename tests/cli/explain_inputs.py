"""What `explain -f` is given for the saved outputs: every example, every conformance case, and a crowded node."""

import json
from pathlib import Path

from typer.testing import CliRunner

from cotenant.cli.explain import app
from tests.support import everything, objects

ROOT = Path(__file__).parents[2]


def manifests(given):
    node = given.get("node", {})
    return [
        objects.node(
            "n", annotations=node.get("annotations"), status={"allocatable": node.get("allocatable")}
        ),
        {"kind": "NodeSLO", "metadata": {"name": "n"}, "spec": given["nodeSLO"]},
        *(given.get("pods") or [given["pod"]]),
    ]


def inputs():
    """By name: more arguments, and the standard input."""
    found = {path.name: ([], path.read_text()) for path in sorted((ROOT / "examples").glob("*.yaml"))}
    for name in ("memory-qos", "batch-cgroups", "core-sched"):
        for case in json.loads((ROOT / f"tests/cases/{name}.json").read_text()):
            found[f"{name}: {case['name']}"] = [], json.dumps(manifests(case["input"]))
    node = {"annotations": everything.NORMALIZED, "allocatable": {"cpu": "8", "memory": "16Gi"}}
    pods = [
        pod | {"spec": pod["spec"] | {"runtimeClassName": how.get("handler")}}
        for pod, how in everything.pods().values()
    ]
    report = {"nodeMetric": {"nodeUsage": {"resources": {"cpu": "3", "memory": "15Gi"}}}}
    crowded = manifests({"node": node, "nodeSLO": everything.SPEC, "pods": pods})
    crowded[0]["status"]["capacity"] = node["allocatable"]
    crowded.append({"kind": "NodeMetric", "metadata": {"name": "n"}, "status": report})
    return found | {"everything": (["--kata-guest-memory=kata=1Gi"], json.dumps(crowded))}


def explained(arguments, text):
    result = CliRunner().invoke(app, ["-f", "-", "-o", "json", *arguments], input=text)
    return json.loads(result.stdout) if result.exit_code == 0 else {"exitCode": result.exit_code}
