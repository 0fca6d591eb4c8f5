"""`cotenant selftest`, which the pod of `helm test` runs."""

from functools import partial
from typing import Annotated

import typer

from cotenant.api.errors import printable
from cotenant.api.keys import DEFAULT_NAMESPACE
from cotenant.cli.flags import options

app = typer.Typer()


@app.command(hidden=True)
def selftest(
    processes: Annotated[list[str], typer.Argument(help="The processes that the release has.")],
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = DEFAULT_NAMESPACE,
    timeout: Annotated[int, typer.Option(min=0, metavar="SECONDS", help="How long checks may fail.")] = 120,
) -> None:
    """Check an installation."""
    from cotenant.cli.cluster_call import call_cluster
    from cotenant.lifecycle.selftest import self_test

    work = partial(self_test, namespace=namespace, processes=processes, timeout_seconds=timeout)
    results = call_cluster(kubeconfig, context, work)
    for check, problem in results.items():
        typer.echo(printable(f"FAILED {check}: {problem}" if problem else f"ok     {check}"))
    raise typer.Exit(int(any(results.values())))
