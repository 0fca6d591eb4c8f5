"""`cotenant join`."""

from dataclasses import asdict
from typing import Annotated

import typer

from cotenant.api.keys import DEFAULT_NAMESPACE
from cotenant.api.objects import Object
from cotenant.api.wording import counted
from cotenant.cli.flags import options
from cotenant.cli.flags.member_options import (
    NAME_THE_MEMBER,
    MemberContext,
    MemberKubeconfig,
    Name,
    print_outcome,
)
from cotenant.cli.output import Format, Output, fail, print_json, print_line, progress, warn

app = typer.Typer()


@app.command()
def join(
    name: Name,
    member_kubeconfig: MemberKubeconfig = None,
    member_context: MemberContext = None,
    member_server: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Where the hub reaches the member, if not where you do."),
    ] = None,
    member_proxy_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="The hub's proxy to the member, if not your kubeconfig's; '' for none."
        ),
    ] = None,
    timeout: Annotated[
        int,
        typer.Option(
            min=0, max=3600, metavar="SECONDS", help="How long to wait for figures; 0 for not at all."
        ),
    ] = 120,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = DEFAULT_NAMESPACE,
    output: Output = Format.TEXT,
) -> None:
    """Make a read-only account on a cluster, and add the cluster to the hub with only that credential."""
    if not (member_kubeconfig or member_context):
        raise typer.BadParameter(NAME_THE_MEMBER)
    from cotenant.cli.cluster_call import call_cluster
    from cotenant.kube.client import Client
    from cotenant.kube.connection import load_connection
    from cotenant.lifecycle import membership

    async def work(hub: Client) -> membership.Outcome:
        async with Client(load_connection(member_kubeconfig or kubeconfig, member_context)) as member:
            with progress(f"Joining {name}"):
                return await membership.join(
                    hub, member, name, namespace=namespace, server=member_server, proxy_url=member_proxy_url
                )

    async def wait(hub: Client) -> Object:
        with progress(f"Waiting for {name}") as tell:
            return await membership.wait_for_figures(hub, name, timeout, tell)

    outcome = call_cluster(kubeconfig, context, work)
    if output is Format.TEXT:
        print_outcome(outcome, "applied")
    shown = call_cluster(kubeconfig, context, wait)
    # A member that was added by hand is known for the same cluster only by its figures.
    if shown["sameAs"] and not any(each.startswith(membership.JOINED_TWICE) for each in outcome.warnings):
        outcome.warnings.append(membership.joined_twice([shown["sameAs"]]))
        if output is Format.TEXT:
            warn(outcome.warnings[-1])
    if output is Format.JSON:
        print_json(asdict(outcome) | {"status": shown})
    elif shown["current"]:
        nodes, pods = (shown["figures"][kind]["total"] for kind in ("nodes", "pods"))
        print_line(f"{name} is watched: {counted(nodes, 'node')}, {counted(pods, 'pod')}.")
    if timeout and not shown["current"]:
        fail(f"{name} is joined, but not watched after {timeout} s: {shown['problem']}")
