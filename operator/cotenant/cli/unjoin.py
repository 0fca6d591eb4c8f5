"""`cotenant unjoin`."""

from dataclasses import asdict
from typing import Annotated

import typer

from cotenant.api.keys import DEFAULT_NAMESPACE
from cotenant.cli.flags import options
from cotenant.cli.flags.member_options import (
    NAME_THE_MEMBER,
    MemberContext,
    MemberKubeconfig,
    Name,
    print_outcome,
)
from cotenant.cli.output import Format, Output, print_json, progress

app = typer.Typer()


@app.command()
def unjoin(
    name: Name,
    member_kubeconfig: MemberKubeconfig = None,
    member_context: MemberContext = None,
    hub_only: Annotated[
        bool, typer.Option("--hub-only", help="Leave the member alone: for one that is gone.")
    ] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = DEFAULT_NAMESPACE,
    output: Output = Format.TEXT,
) -> None:
    """Remove a member from the hub, and the account that join has made on it."""
    if hub_only == bool(member_kubeconfig or member_context):
        raise typer.BadParameter(f"either {NAME_THE_MEMBER}, or pass --hub-only")
    from cotenant.cli.cluster_call import call_cluster
    from cotenant.kube.client import Client
    from cotenant.kube.connection import load_connection
    from cotenant.lifecycle import membership

    async def work(hub: Client) -> membership.Outcome:
        with progress(f"Removing {name}"):
            if hub_only:
                return await membership.unjoin(hub, None, name, namespace=namespace)
            async with Client(load_connection(member_kubeconfig or kubeconfig, member_context)) as member:
                return await membership.unjoin(hub, member, name, namespace=namespace)

    outcome = call_cluster(kubeconfig, context, work)
    if output is Format.JSON:
        print_json(asdict(outcome))
    else:
        print_outcome(outcome, "deleted")
