"""`cotenant sandbox up` and `down`."""

import shlex
import signal
from pathlib import Path
from typing import Annotated

import typer

from cotenant.cli.output import Format, Output, fail, print_json, print_line, progress
from cotenant.sandbox.errors import SandboxError
from cotenant.sandbox.folder import MAX_MEMBERS, Folder, member_names
from cotenant.sandbox.tools import cache_dir, ensure_tools

app = typer.Typer(help="Run Cotenant on local API servers, with no root and no Docker.", no_args_is_help=True)

Directory = Annotated[
    Path | None,
    typer.Option("--dir", help="The sandbox's folder.", show_default="~/.cache/cotenant/sandbox"),
]


def _folder(directory: Path | None) -> Folder:
    return Folder(directory or cache_dir() / "sandbox")


@app.command()
def up(
    directory: Directory = None,
    members: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=MAX_MEMBERS,
            help="How many member clusters to join.",
            show_default="2, or 0 with --bare",
        ),
    ] = None,
    empty: Annotated[
        bool, typer.Option("--empty", help="Add no sample nodes, pods, usage, config or profile.")
    ] = False,
    output: Output = Format.TEXT,
    bare: Annotated[
        bool, typer.Option("--bare", help="Install and join nothing, to rehearse an install or a takeover.")
    ] = False,
) -> None:
    """Start a hub and its members, and return when all is ready."""
    from cotenant.sandbox import hub

    folder = _folder(directory)
    if members is None:
        members = 0 if bare else 2
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the files go too.
    try:
        with progress("Preparing") as announce:
            hub.up(folder, members=members, with_samples=not empty, announce=announce, bare=bare)
    except (SandboxError, OSError) as error:
        fail(error)
    kubeconfig, tools, logs = str(folder.kubeconfig()), str(ensure_tools()), str(folder.state / "hub")
    joined = {name: str(folder.kubeconfig(name)) for name in member_names(members)}
    if output is Format.JSON:
        print_json({"kubeconfig": kubeconfig, "members": joined, "tools": tools, "logs": logs})
        return
    print_line("The sandbox is ready. To use its hub with the kubectl that came with it:")
    print_line()
    print_line(f'  export KUBECONFIG={shlex.quote(kubeconfig)} PATH={shlex.quote(tools)}:"$PATH"')
    print_line()
    for name, path in joined.items():
        print_line(f"{name}: {path}")
    print_line(f"Logs: {logs}")
    print_line(
        "Stop it with: cotenant sandbox down"
        + (f" --dir {shlex.quote(str(folder.path))}" if directory else "")
    )


@app.command()
def down(directory: Directory = None, output: Output = Format.TEXT) -> None:
    """Stop what `up` started, and remove its data and kubeconfigs."""
    from cotenant.sandbox import hub

    folder = _folder(directory)
    try:
        removed = hub.down(folder)
    except (SandboxError, OSError) as error:
        fail(error)
    if output is Format.JSON:
        print_json({"removed": removed})
    else:
        print_line("The sandbox is down." if removed else f"There is no sandbox in {folder.path}.")
