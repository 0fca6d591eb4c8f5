"""The flag for the chart value eviction.kinds, which the manager and the agent share."""

from typing import Annotated

import typer

from cotenant.api.errors import quoted

NO_KIND = "none"

EvictionKinds = Annotated[
    list[str] | None,
    typer.Option(
        "--eviction-kind",
        metavar="KIND",
        help=f"A kind of eviction that may act, or {NO_KIND}. Repeat it for several. "
        "Without it: BEMemoryEvict and BECPUEvict.",
    ),
]


def eviction_kinds(given: list[str] | None) -> frozenset[str]:
    from cotenant.api.models.eviction import (  # It loads pydantic, which --help can spare.
        DEFAULT_KINDS,
        EvictionKind,
    )

    known = [kind.value for kind in EvictionKind]
    for name in given or ():
        if name not in (*known, NO_KIND):
            cause = f"{quoted(name)} is no kind of eviction; use {NO_KIND}, or any of {', '.join(known)}"
            raise typer.BadParameter(cause, param_hint="--eviction-kind")
    return frozenset(given or DEFAULT_KINDS) - {NO_KIND}
