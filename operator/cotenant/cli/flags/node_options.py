"""The flags that `agent` and `explain` share, since both plan a node."""

import math
from typing import Annotated

import typer

from cotenant.api.errors import quoted
from cotenant.api.quantity import InvalidQuantity, parse_quantity

KataHandlers = Annotated[
    list[str] | None,
    typer.Option(
        "--kata-handler", metavar="NAME", help="A Kata handler whose name does not start with kata."
    ),
]
KataGuestMemory = Annotated[
    list[str] | None,
    typer.Option(
        "--kata-guest-memory",
        metavar="HANDLER=SIZE",
        help="What a handler's VM has on top of its containers' limits, such as kata-qemu=2Gi.",
    ),
]


def guest_bytes(pairs: list[str] | None) -> dict[str, int]:
    sizes = {}
    for pair in pairs or ():
        handler, _, size = pair.partition("=")
        try:
            sizes[handler] = math.ceil(parse_quantity(size))
        except InvalidQuantity:
            sizes[handler] = 0
        # Kata's own files count in MiB, so a bare 2048 is a slip that would get VMs killed.
        if not handler or sizes[handler] < 1 << 20:
            problem = (
                f"{quoted(pair)} is not a handler and a size of 1Mi or more; write it like kata-qemu=2Gi"
            )
            raise typer.BadParameter(problem, param_hint="--kata-guest-memory")
    return sizes
