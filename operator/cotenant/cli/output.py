"""How commands for people print. All text passes through here, so none of a user's can drive a terminal."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, NoReturn

import typer

from cotenant.api.errors import printable

EXIT_PROBLEM = 1  # The input or the cluster has a problem. Typer ends wrong usage with 2.
_GAP = 3


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]


class Tone(StrEnum):
    GOOD = "green"
    WARNING = "yellow"
    BAD = "red"
    STRONG = "bold"
    FAINT = "dim"


@dataclass(frozen=True)
class Toned:
    """Text that a terminal shows in colour. Its words must say the same without."""

    text: str
    tone: Tone

    def __str__(self) -> str:
        return self.text


def print_json(data: object) -> None:
    typer.echo(json.dumps(data, indent=2))


def print_line(*parts: object, err: bool = False) -> None:
    """Print the parts as one line, which is never wrapped, so that a command in it can be copied."""
    if (sys.stderr if err else sys.stdout).isatty():
        from rich.console import Console
        from rich.text import Text

        Console(stderr=err).print(Text.assemble(*map(_styled, parts)), soft_wrap=True)
    else:
        typer.echo("".join(printable(str(part)) for part in parts), err=err)


def print_item(lead: object, *parts: object) -> None:
    """Print prose. A terminal wraps it between words, and leaves the room below `lead` free."""
    if not sys.stdout.isatty():
        print_line(lead, *parts)
        return
    from rich.console import Console
    from rich.text import Text

    console, start = Console(), Text(*_styled(lead))
    for line in Text.assemble(*map(_styled, parts)).wrap(console, max(console.width - len(start), 20)):
        line.rstrip()
        console.print(start + line, soft_wrap=True)
        start = Text(" " * len(start))


def print_heading(text: str) -> None:
    print_line()
    print_line(Toned(text, Tone.STRONG))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, indent: int = 0) -> None:
    """Print columns as kubectl does. A terminal gets cells wrapped to its width, and a pipe one line a row."""
    cells = [[_styled("-" if cell is None or cell == "" else cell) for cell in row] for row in rows]
    if sys.stdout.isatty():
        _print_wrapped(headers, cells, indent)
        return
    lines = [list(headers)] if any(headers) else []
    lines += [[text for text, _ in row] for row in cells]
    widths = [max(map(len, column)) + _GAP for column in zip(*lines, strict=True)]
    for line in lines:
        typer.echo(" " * indent + "".join(map(str.ljust, line, widths)).rstrip())


def warn(problem: object) -> None:
    print_line(Toned("warning: ", Tone.WARNING), problem, err=True)


def fail(problem: object) -> NoReturn:
    first, *rest = str(problem).split("\n")
    print_line(Toned("error: ", Tone.BAD), first, err=True)
    for line in rest:
        print_line(line, err=True)
    raise typer.Exit(EXIT_PROBLEM)


@contextmanager
def progress(text: str) -> Iterator[Callable[[str], None]]:
    """Show a spinner while standard error is a terminal. What is yielded replaces its text."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(printable(text)), spinner="line") as status:
        status.update(spinner="line")  # This draws it now, and not only at the first tick.
        yield lambda news: status.update(Text(printable(news)))


def _styled(part: object) -> tuple[str, str]:
    return printable(str(part)), part.tone.value if isinstance(part, Toned) else ""


def _print_wrapped(headers: Sequence[str], cells: list[list[tuple[str, str]]], indent: int) -> None:
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, padding=(0, _GAP - 1, 0, 0), pad_edge=False, show_header=any(headers))
    for header in headers:
        table.add_column(Text(header), overflow="fold")
    for row in cells:
        table.add_row(*(Text(text, style) for text, style in row))
    Console().print(Padding(table, (0, 0, 0, indent), expand=False))
