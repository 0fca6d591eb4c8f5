"""What `plan`, `status` and `doctor` do alike: reader with progress, keep lists short, say what was left out."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from cotenant.api import keys
from cotenant.api.objects import Object
from cotenant.api.wording import cores, counted, size, some
from cotenant.cli.cluster_call import call_cluster
from cotenant.cli.output import Tone, Toned, print_heading, print_item, progress
from cotenant.inspection.cluster_reader import ClusterReader, LeftOut, Output
from cotenant.kube.client import Client

T = TypeVar("T")


def read_cluster(
    kubeconfig: Path | None,
    context: str | None,
    namespace: str,
    work: Callable[[ClusterReader], Awaitable[T]],
) -> T:
    async def surveyed(client: Client) -> T:
        with progress("Reading the cluster") as update:
            return await work(ClusterReader(client, namespace, update))

    return call_cluster(kubeconfig, context, surveyed)


def as_json(result: Output) -> Object:
    return dict(msgspec.to_builtins(result))


def print_left_out(left_out: Sequence[LeftOut]) -> None:
    if left_out:
        print_heading("Left out, for lack of rights")
    for each in left_out:
        # The API server's words start with the object and the user, and end with the right that is missing.
        _, cannot, right = each.cause.partition(" cannot ")
        print_item("  ", f"{each.what}: ", Toned(f"you{cannot}{right}" if right else each.cause, Tone.FAINT))


def on_nodes(names: Sequence[str], *, verbose: bool) -> str:
    return f"{counted(len(names), 'node')} ({some(names, len(names) if verbose else 2)})"


def first(items: Sequence[T], limit: int, *, verbose: bool, indent: int = 2) -> Iterator[T]:
    """Yield the first items, and then print how many more there are."""
    yield from items if verbose else items[:limit]
    if len(items) > limit and not verbose:
        print_more(len(items) - limit, indent=indent)


def print_more(number: int, *, indent: int) -> None:
    print_item(" " * indent, Toned(f"and {number:,} more; -v shows all", Tone.FAINT))


def amount(resource: str, value: int | None) -> str | None:
    if value is None:
        return None
    if resource in (keys.BATCH_CPU, keys.MID_CPU):
        return f"{cores(value)} {'core' if cores(value) == '1' else 'cores'}"
    return size(value)
