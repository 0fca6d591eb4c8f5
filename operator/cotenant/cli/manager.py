"""`cotenant manager`."""

import functools
from typing import Annotated

import typer

from cotenant.api import keys
from cotenant.cli.flags import options
from cotenant.cli.flags.eviction_options import EvictionKinds, eviction_kinds

app = typer.Typer()


@app.command(rich_help_panel="Processes")
def manager(
    observe_only: Annotated[
        bool, typer.Option("--observe-only", help="Change and evict nothing, and report what would be done.")
    ] = False,
    user_field_manager: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A field manager, besides kubectl's, whose edits of a NodeSLO last. Repeat it for several.",
        ),
    ] = None,
    tls_secret: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Issue and rotate the webhook's certificate in this Secret."),
    ] = None,
    webhook_config: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="The registrations that get the CA bundle and the entry for profiles."
        ),
    ] = "cotenant",
    webhook_host: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST", help="A DNS name or address of the webhook. Repeat it for several."),
    ] = None,
    eviction_kind: EvictionKinds = None,
    max_evictions_per_minute: Annotated[
        int,
        typer.Option(metavar="N", min=1, help="The most pods to evict in any minute, in the whole cluster."),
    ] = 60,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = keys.DEFAULT_NAMESPACE,
    health_address: options.HealthAddress = options.DEFAULT_HEALTH_ADDRESS,
    log_level: options.Level = options.LogLevel.INFO,
) -> None:
    """Keep NodeSLOs and the webhook's certificate, lend idle capacity, and evict when nodes ask."""
    if tls_secret and not webhook_host:
        raise typer.BadParameter("a certificate needs a name; add --webhook-host", param_hint="--tls-secret")
    common = options.process_options(kubeconfig, context, namespace, health_address, log_level)

    from cotenant.manager.main import ManagerOptions, run_manager
    from cotenant.policy.config.overrides import USER_FIELD_MANAGERS
    from cotenant.serve.process import run

    settings = ManagerOptions(
        observe_only=observe_only,
        user_field_managers=user_field_manager or USER_FIELD_MANAGERS,
        tls_secret=tls_secret,
        webhook_config=webhook_config,
        webhook_hosts=webhook_host or (),
        eviction_kinds=eviction_kinds(eviction_kind),
        evictions_per_minute=max_evictions_per_minute,
    )
    raise typer.Exit(run("manager", functools.partial(run_manager, settings), common))
