"""`cotenant status`."""

import typer

from cotenant.api.keys import DEFAULT_NAMESPACE
from cotenant.cli.flags import options
from cotenant.cli.output import EXIT_PROBLEM, Format, Output, print_json

app = typer.Typer()


@app.command()
def status(
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = DEFAULT_NAMESPACE,
    output: Output = Format.TEXT,
    verbose: options.Verbose = False,
) -> None:
    """Show versions, the config's rollout, each feature's state, the capacity lent and recent evictions."""
    from cotenant.cli.reader_call import as_json, read_cluster
    from cotenant.cli.status_text import print_status
    from cotenant.inspection.status import read_status

    found = read_cluster(kubeconfig, context, namespace, read_status)
    if output is Format.JSON:
        print_json(as_json(found))
    else:
        print_status(found, verbose=verbose)
    raise typer.Exit(0 if found.healthy else EXIT_PROBLEM)
