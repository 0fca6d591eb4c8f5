"""The entry point. It loads only the command that was asked for, so each process stays small."""

import importlib
import io
import sys
from pathlib import Path
from typing import Annotated

import typer

# Each is a module of this package with an `app`: one command of that name, or a group of them.
COMMANDS = ("check", "explain", "sandbox", "cleanup", "selftest", "manager", "webhook", "fleet", "agent")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"cotenant {version('cotenant')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Lend idle capacity to batch pods, and keep services fast."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may hold letters that the locale lacks.
    # Locals can hold credentials, so a traceback stays plain.
    root = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in [name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS:
        app: typer.Typer = importlib.import_module(f"cotenant.cli.{name}").app
        if len(app.registered_commands) == 1 and app.registered_callback is None:
            app.registered_commands[0].name = name
            root.add_typer(app)
        else:
            root.add_typer(app, name=name)
    as_plugin = Path(sys.argv[0]).stem == "kubectl-cotenant"
    root(prog_name="kubectl cotenant" if as_plugin else "cotenant")
