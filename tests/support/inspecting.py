"""Running `plan`, `status` and `doctor` against a test's cluster."""

import json

from typer.testing import CliRunner

from cotenant.cli.main import build_app
from tests.support.waiting import eventually


def _run(cluster, command, *arguments, stdin=None, kubeconfig=None):
    """In this process, which saves a second of imports each time."""
    words = [command, *map(str, arguments), f"--kubeconfig={kubeconfig or cluster.kubeconfig}"]
    return CliRunner().invoke(build_app([command]), words, json.dumps(stdin), catch_exceptions=False)


def ask(cluster, command, *arguments, **options):
    """Return the JSON result, with the exit code under "exit"."""
    done = _run(cluster, command, *arguments, "-o", "json", **options)
    assert done.stdout, done.stderr
    return json.loads(done.stdout) | {"exit": done.exit_code}


def read_text(cluster, command, *arguments, **options):
    """Return what a pipe gets, with each gap as one space."""
    printed = _run(cluster, command, *arguments, **options).output
    return "\n".join(" ".join(line.split()) for line in printed.splitlines())


def user_who_reads(cluster, directory, *resources):
    """Return the kubeconfig of a new account that may get and list these resources, and no more."""
    name = "-".join(("reader", *resources))
    cluster.kubectl("create", "serviceaccount", name, "-n", "default")
    if resources:
        cluster.kubectl("create", "clusterrole", name, "--verb=get,list", f"--resource={','.join(resources)}")
        cluster.kubectl(
            "create", "clusterrolebinding", name, f"--clusterrole={name}", f"--serviceaccount=default:{name}"
        )
        may_list = ("auth", "can-i", "list", resources[0], "-A", f"--as=system:serviceaccount:default:{name}")
        eventually(lambda: cluster.kubectl(*may_list))
    return cluster.plane.write_kubeconfig(directory / name, token=cluster.token(name, namespace="default"))
