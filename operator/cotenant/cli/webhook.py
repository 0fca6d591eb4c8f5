"""`cotenant webhook`."""

from functools import partial
from typing import Annotated

import typer

from cotenant.api.keys import DEFAULT_NAMESPACE
from cotenant.cli.flags import options

app = typer.Typer()


@app.command()
def webhook(
    tls_secret: Annotated[
        str,
        typer.Option(metavar="NAME", help="The Secret with tls.crt and tls.key. It is watched for changes."),
    ],
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to serve admission reviews.")
    ] = "127.0.0.1:9443",
    kata_handler: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A Kata handler whose name does not start with kata. Repeatable."),
    ] = None,
    observe_only: Annotated[
        bool, typer.Option("--observe-only", help="Change and deny nothing; report what would differ.")
    ] = False,
    shutdown_delay: Annotated[
        float,
        typer.Option(
            metavar="SECONDS", min=0, max=12, help="How long to keep serving after SIGTERM, while unready."
        ),
    ] = 5,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = DEFAULT_NAMESPACE,
    health_address: options.HealthAddress = options.DEFAULT_HEALTH_ADDRESS,
    log_level: options.Level = options.LogLevel.INFO,
) -> None:
    """Run the admission webhook: annotate Batch pods, and refuse invalid policies and configs."""
    from cotenant.serve.process import run
    from cotenant.webhook.main import WebhookOptions, serve

    settings = WebhookOptions(
        listen=options.address(listen, "--listen"),
        tls_secret=tls_secret,
        kata_handlers=frozenset(kata_handler or ()),
        observe_only=observe_only,
        shutdown_delay_seconds=shutdown_delay,
    )
    process = options.process_options(kubeconfig, context, namespace, health_address, log_level)
    raise typer.Exit(run("webhook", partial(serve, settings), process))
