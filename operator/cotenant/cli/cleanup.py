"""`cotenant cleanup`."""

from typing import Annotated

import typer

from cotenant.api.keys import DEFAULT_NAMESPACE
from cotenant.cli.flags import options
from cotenant.cli.output import Format, Output, print_json, print_line, progress, warn

app = typer.Typer()


@app.command()
def cleanup(
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = DEFAULT_NAMESPACE,
    node: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Restore only this node, which has no agent any more, and stop nothing. Repeatable.",
        ),
    ] = None,
    timeout: Annotated[int, typer.Option(min=1, metavar="SECONDS", help="How long to wait for nodes.")] = 150,
    output: Output = Format.TEXT,
    # An uninstall must end although a node is down, and its Job's log goes with the Job.
    as_hook: Annotated[bool, typer.Option("--as-hook", hidden=True)] = False,
) -> None:
    """Stop Cotenant and restore every node. Keeps CRDs and what users wrote, and can be repeated."""
    from cotenant.cli.cluster_call import call_cluster
    from cotenant.kube.client import Client
    from cotenant.lifecycle.cleanup import clean_up, clean_up_nodes
    from cotenant.lifecycle.report import Report, leave_events

    async def work(client: Client) -> Report:
        if node:
            return await clean_up_nodes(client, namespace, set(node), timeout_seconds=timeout)
        report = await clean_up(client, namespace, timeout_seconds=timeout)
        if as_hook:
            await leave_events(client, namespace, report)
        return report

    with progress("Restoring nodes"):
        report = call_cluster(kubeconfig, context, work)
    if output is Format.JSON:
        print_json(
            {"restored": report.restored, "unrestored": report.unrestored, "warnings": report.warnings()}
        )
    else:
        counts = f"Nodes restored: {len(report.restored)}, left: {len(report.unrestored)}."
        print_line(counts if node else f"Cotenant is stopped. {counts}")
        for line in report.warnings():
            warn(line)
        if not report.complete:
            # The same flags, since a command without --node or --context would stop something else.
            again = f"run: cotenant cleanup -n {namespace}" if as_hook else "repeat this command"
            print_line(f"To finish, wait until the cause is gone, and {again}", err=True)
    raise typer.Exit(0 if report.complete or as_hook else 1)
