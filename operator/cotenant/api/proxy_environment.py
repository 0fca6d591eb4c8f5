"""Which proxy the environment names for a server, by the rules that kubectl has from Go.

`urllib` reads the same variables, but knows no address ranges in NO_PROXY, and would send loopback to a proxy.
"""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

from cotenant.api.errors import InvalidField
from cotenant.api.parsing.kubeconfig import PROXY_REMEDY, is_plain_url

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def proxy_from_environment(server: str, environment: Mapping[str, str]) -> str:
    """Return the proxy's URL, or "" for a direct connection."""

    def variable(name: str) -> str:
        return (environment.get(name) or environment.get(name.lower(), "")).strip()

    url = urlsplit(server)
    name = f"{url.scheme.upper()}_PROXY"
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    address = _address(host)
    if not (proxy := variable(name)) or host == "localhost" or (address and address.is_loopback):
        return ""
    if any(_exempts(entry.strip(), host, port) for entry in variable("NO_PROXY").lower().split(",")):
        return ""
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not is_plain_url(proxy, may_hold_password=True):
        remedy = f"{PROXY_REMEDY}, or add {host} to NO_PROXY"
        raise InvalidField(obj="the environment", field=name, cause="is not a plain URL", remedy=remedy)
    return proxy


def _exempts(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    address = _address(host)
    if "/" in entry:
        try:
            return address is not None and address in ipaddress.ip_network(entry, strict=False)
        except ValueError:
            return False
    name = entry if _address(entry) else entry.removesuffix(f":{port}").strip("[]")
    if address:
        return address == _address(name)
    if name.startswith((".", "*.")):
        return host.endswith(name.removeprefix("*"))
    return bool(name) and f".{host}".endswith(f".{name}")


def _address(text: str) -> _Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None
