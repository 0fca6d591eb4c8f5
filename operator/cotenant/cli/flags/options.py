"""Flags that several commands share."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from cotenant.api.errors import quoted
from cotenant.serve.options import Address, ProcessOptions, parse_address

DEFAULT_HEALTH_ADDRESS = "127.0.0.1:8080"
NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def checked_namespace(name: str | None) -> str | None:
    if name is not None and not NAMESPACE.fullmatch(name):
        raise typer.BadParameter(f"{quoted(name)} is not a namespace's name; use a-z, 0-9 and -")
    return name


Kubeconfig = Annotated[
    Path | None,
    typer.Option(
        "--kubeconfig",
        help="The kubeconfig file. Without it: KUBECONFIG, then ~/.kube/config or the pod's service account.",
    ),
]
Context = Annotated[str | None, typer.Option("--context", help="The kubeconfig's context to use.")]
Namespace = Annotated[
    str,
    typer.Option(
        "--namespace", "-n", help="The namespace that Cotenant runs in.", callback=checked_namespace
    ),
]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Cut no list short.")]
HealthAddress = Annotated[
    str,
    typer.Option(
        "--health-address", metavar="HOST:PORT", help="Where to serve /healthz, /readyz and /metrics."
    ),
]
Level = Annotated[LogLevel, typer.Option("--log-level", help="The lowest level to log.")]


def address(text: str, flag: str) -> Address:
    try:
        return parse_address(text)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=flag) from None


def process_options(
    kubeconfig: Path | None, context: str | None, namespace: str, health_address: str, log_level: LogLevel
) -> ProcessOptions:
    return ProcessOptions(
        kubeconfig=kubeconfig,
        context=context,
        namespace=namespace,
        health_address=address(health_address, "--health-address"),
        log_level=log_level.value,
    )
