"""What every process is told at its start."""

from dataclasses import dataclass
from pathlib import Path

from cotenant.api.errors import quoted


@dataclass(frozen=True)
class Address:
    host: str | None  # None stands for every interface.
    port: int


def parse_address(text: str) -> Address:
    """Parse `HOST:PORT`, `[IPv6]:PORT` or `:PORT`."""
    host, colon, port = text.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65535):
        raise ValueError(f"{quoted(text)} is not an address; write HOST:PORT, or :PORT for every interface")
    return Address(host.strip("[]") or None, int(port))


@dataclass(frozen=True, kw_only=True)
class ProcessOptions:
    kubeconfig: Path | None
    context: str | None
    namespace: str
    health_address: Address
    log_level: str
