"""`cotenant fleet`."""

import typer

from cotenant.api.keys import DEFAULT_NAMESPACE
from cotenant.cli.flags import options

app = typer.Typer()


@app.command()
def fleet(
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = DEFAULT_NAMESPACE,
    health_address: options.HealthAddress = options.DEFAULT_HEALTH_ADDRESS,
    log_level: options.Level = options.LogLevel.INFO,
) -> None:
    """Watch member clusters, and publish their summaries in MemberCluster objects."""
    from cotenant.fleet.process import main
    from cotenant.serve.process import run

    settings = options.process_options(kubeconfig, context, namespace, health_address, log_level)
    raise typer.Exit(run("fleet", main, settings))
