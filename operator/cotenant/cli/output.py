"""How commands for people print."""

import json
from enum import StrEnum
from typing import Annotated, NoReturn

import typer

from cotenant.api.errors import printable


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]


def print_json(data: object) -> None:
    typer.echo(json.dumps(data, indent=2))


def fail(problem: object) -> NoReturn:
    typer.echo("\n".join(map(printable, f"error: {problem}".split("\n"))), err=True)
    raise typer.Exit(1)
