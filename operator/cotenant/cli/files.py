"""The flag `-f`, and the one reader behind it."""

import gc
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from cotenant.api.errors import InvalidField, printable
from cotenant.api.parsing.documents import InvalidDocument
from cotenant.api.parsing.manifests import MAX_BYTES, Manifest, decode, parse_manifests
from cotenant.cli.output import fail

STANDARD_INPUT = "standard input"
_SUFFIXES = (".yaml", ".yml", ".json")

_FLAG = typer.Option(
    "--filename",
    "-f",
    metavar="FILE",
    help="A YAML or JSON file, a folder of them, or - for standard input. Repeat it for several.",
)
Files = Annotated[list[str], _FLAG]
OptionalFiles = Annotated[list[str] | None, _FLAG]


class UnreadableFile(ValueError):
    def __init__(self, source: str, cause: str, remedy: str) -> None:
        super().__init__(printable(f"{source}: {cause}; {remedy}"))
        self.source = source
        self.cause = cause
        self.remedy = remedy


def read_manifests(names: Sequence[str]) -> list[Manifest]:
    """Return the objects of one node that `-f` names. A file that cannot be read ends the command with its message."""
    from cotenant.api.parsing.manifest_types import check_fit_one_node

    gc.disable()  # What is read lives until the command ends, and each collection would walk all of it.
    try:
        manifests = [manifest for name in expand(names) for manifest in read_file(name)]
        check_fit_one_node(manifests)
    except (UnreadableFile, InvalidField) as error:
        fail(error)
    finally:
        gc.freeze()
        gc.enable()
    return manifests


def expand(names: Sequence[str]) -> Iterator[str]:
    """Replace each folder by its files, as kubectl does. An empty one stays, for `read_text` to name."""
    for name in dict.fromkeys(names):
        try:
            inside = list(Path(name).iterdir()) if name not in ("", "-") else []
        except OSError:
            inside = []
        files = [str(path) for path in inside if path.suffix.lower() in _SUFFIXES and not path.is_dir()]
        yield from sorted(files) or [name]


def read_file(name: str) -> list[Manifest]:
    try:
        return parse_manifests(read_text(name), source_name(name))
    except InvalidDocument as error:
        raise UnreadableFile(source_name(name), error.cause, error.remedy) from None


def read_text(name: str) -> str:
    try:
        return decode(_read_bytes(name))
    except InvalidDocument as error:
        cause, remedy = error.cause, error.remedy
    except IsADirectoryError:
        cause, remedy = "the folder has no .yaml, .yml or .json file", "name a file"
    except OSError as error:
        cause, remedy = (error.strerror or str(error)).lower(), "check the path and its permissions"
        if "://" in name:
            cause, remedy = "addresses are not fetched", "download the file, or pipe it to -f -"
    raise UnreadableFile(source_name(name), cause, remedy)


def source_name(name: str) -> str:
    return STANDARD_INPUT if name == "-" else name


def _read_bytes(name: str) -> bytes:
    """Read one byte beyond the limit and no more, so that an endless stream is refused too."""
    if name != "-":
        with open(name, "rb") as file:
            return file.read(MAX_BYTES + 1)
    if sys.stdin is None:
        return b""
    if sys.stdin.isatty():
        typer.echo("Reading standard input. End it with Ctrl-D.", err=True)
    return sys.stdin.buffer.read(MAX_BYTES + 1)
