"""What `join` and `unjoin` share."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cotenant.api.errors import quoted
from cotenant.cli.output import print_table, warn

if TYPE_CHECKING:
    from cotenant.lifecycle.membership import Outcome

MAX_NAME_CHARS = 200  # Leaves room for what the names of its Secret and its account add.

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"


def _checked_name(name: str) -> str:
    if len(name) > MAX_NAME_CHARS or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", name):
        raise typer.BadParameter(
            f"{quoted(name)} is not a name; use at most {MAX_NAME_CHARS} lower-case letters, digits, "
            "'-' and '.', such as eu-west-1"
        )
    return name


Name = Annotated[
    str, typer.Argument(metavar="NAME", help="The member's name on the hub.", callback=_checked_name)
]
MemberKubeconfig = Annotated[
    Path | None,
    typer.Option(
        "--member-kubeconfig", help="An administrator's kubeconfig for the member. Without it: the hub's."
    ),
]
MemberContext = Annotated[str | None, typer.Option("--member-context", help="The member's context.")]
NAME_THE_MEMBER = "say which cluster is the member, with --member-kubeconfig or --member-context"


def print_outcome(outcome: "Outcome", verb: str) -> None:
    ends = {"member": outcome.member, "hub": outcome.hub}
    print_table(["", ""], [(f"{end}:", f"{name} {verb}") for end, names in ends.items() for name in names])
    for warning in outcome.warnings:
        warn(warning)
