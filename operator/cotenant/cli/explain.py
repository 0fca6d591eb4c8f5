"""`cotenant explain`."""

import typer

from cotenant.cli import node_options
from cotenant.cli.files import Files, read_manifests
from cotenant.cli.output import Format, Output

app = typer.Typer()


@app.command()
def explain(
    filenames: Files,
    output: Output = Format.TEXT,
    kata_handler: node_options.KataHandlers = None,
    kata_guest_memory: node_options.KataGuestMemory = None,
) -> None:
    """Show what the agent sets, and why."""
    from cotenant.cli.explain_files import explain_files
    from cotenant.policy.node.plan import Choices

    choices = Choices(
        allow_cpu_idle=True,
        kata_handlers=frozenset(kata_handler or ()),
        kata_guest_bytes=node_options.guest_bytes(kata_guest_memory),
    )
    explain_files(read_manifests(filenames), choices, output)
