"""`cotenant explain pod/NAME` and `cotenant explain node/NAME`. Each returns the exit code."""

from pathlib import Path

import msgspec

from cotenant.api.keys import DEFAULT_NAMESPACE
from cotenant.api.objects import Object
from cotenant.cli.explain.sums import print_sums, sums_as_json
from cotenant.cli.explain.table import print_fields, print_settings
from cotenant.cli.output import EXIT_PROBLEM, Format, print_json, print_line, print_table, warn
from cotenant.cli.reader_call import print_left_out, read_cluster
from cotenant.inspection.explanation import Explanation, NodeExplanation, explain_node, explain_pod


def show_pod(
    name: str, *, kubeconfig: Path | None, context: str | None, namespace: str | None, output: Format
) -> int:
    found = read_cluster(
        kubeconfig, context, DEFAULT_NAMESPACE, lambda reader: explain_pod(reader, name, namespace)
    )
    if output is Format.JSON:
        print_json(_as_json(found))
    elif found.settings:
        print_settings(found.settings)
    elif not found.problem:
        print_line(f"The agent of node {found.node} leaves this pod as the kubelet has set it up.")
    return _finish(found, output)


def show_node(
    name: str, *, kubeconfig: Path | None, context: str | None, namespace: str | None, output: Format
) -> int:
    found = read_cluster(
        kubeconfig, context, namespace or DEFAULT_NAMESPACE, lambda reader: explain_node(reader, name)
    )
    if output is Format.JSON:
        own = {"spec": msgspec.to_builtins(found.spec), "features": found.features, "offered": found.offered}
        print_json(_as_json(found) | own | (sums_as_json(*found.sums) if found.sums else {}))
    else:
        _print_node(found)
    return _finish(found, output)


def _print_node(found: NodeExplanation) -> None:
    if found.settings:
        print_settings(found.settings)
    elif not found.problem:
        print_line("The agent sets nothing on the tiers or in the kernel's settings.")
    if found.features:
        print_line()
        keys = ("name", "state", "reason", "message")
        print_table(
            ("FEATURE", "STATE", "REASON", "MESSAGE"), (list(map(each.get, keys)) for each in found.features)
        )
    if found.spec:
        print_line()
        print_fields(found.spec)
    if found.sums:
        print_sums(*found.sums)
    if found.offered:
        print_line()
        print_table(("OFFERED NOW", "AMOUNT"), found.offered.items())


def _as_json(found: Explanation) -> Object:
    told = {
        "node": found.node,
        "settings": found.settings,
        "warnings": found.warnings,
        "leftOut": found.left_out,
    }
    return dict(msgspec.to_builtins(told))


def _finish(found: Explanation, output: Format) -> int:
    if output is not Format.JSON:
        print_left_out(found.left_out)
    for warning in found.warnings:
        warn(warning)
    return 0 if found.healthy else EXIT_PROBLEM
