"""`cotenant cleanup`."""

from typing import Annotated

import typer

from cotenant.api.errors import printable
from cotenant.api.keys import DEFAULT_NAMESPACE
from cotenant.cli import options
from cotenant.cli.output import Format, Output, print_json

app = typer.Typer()


@app.command()
def cleanup(
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = DEFAULT_NAMESPACE,
    timeout: Annotated[int, typer.Option(min=1, metavar="SECONDS", help="How long to wait for nodes.")] = 150,
    output: Output = Format.TEXT,
    # An uninstall must end although a node is down, and its Job's log goes with the Job.
    as_hook: Annotated[bool, typer.Option("--as-hook", hidden=True)] = False,
) -> None:
    """Stop Cotenant and restore every node. Keeps CRDs and what users wrote, and can be repeated."""
    from cotenant.cli.cluster_call import call_cluster
    from cotenant.kube.client import Client
    from cotenant.lifecycle.cleanup import Report, clean_up, leave_events

    async def work(client: Client) -> Report:
        report = await clean_up(client, namespace, timeout_seconds=timeout)
        if as_hook:
            await leave_events(client, namespace, report)
        return report

    report = call_cluster(kubeconfig, context, work)
    if output is Format.JSON:
        print_json(
            {"restored": report.restored, "unrestored": report.unrestored, "warnings": report.warnings()}
        )
    else:
        typer.echo(
            f"Cotenant is stopped. Nodes restored: {len(report.restored)}, left: {len(report.unrestored)}."
        )
        for line in report.warnings():
            typer.echo(f"warning: {printable(line)}", err=True)
        if not report.complete:
            typer.echo(f"To finish, run this again later: cotenant cleanup -n {namespace}", err=True)
    raise typer.Exit(0 if report.complete or as_hook else 1)
