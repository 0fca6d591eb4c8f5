"""One exchange with a port on a pod's loopback, through the API server and the pod's kubelet.

It speaks Kubernetes' channel protocol over a WebSocket. Each message starts with its channel's number, and
each channel's stream with the port's two bytes.
"""

import asyncio
import ssl

import aiohttp
from yarl import URL

from cotenant.kube.client import REQUEST_SECONDS, Client, current_credentials
from cotenant.kube.errors import BadResponse, Unreachable
from cotenant.kube.resources import PODS
from cotenant.kube.responses import read_refusal

_PROTOCOL = "v4.channel.k8s.io"
_DATA, _ERROR = b"\0", b"\1"
_PORT_BYTES = 2
_SWITCHING_PROTOCOLS = 101


async def ask_pod(
    client: Client, namespace: str, pod: str, port: int, line: bytes, *, max_bytes: int
) -> bytes:
    """Send a line, and return the line that comes back. Raise ApiError."""
    connection = client.connection
    credentials = await current_credentials(connection)
    path = PODS.path(pod, namespace=namespace, subresource="portforward")
    url = URL(str(URL(connection.server)).rstrip("/") + path, encoded=True).with_query(ports=port)
    token = credentials.token if url.scheme == "https" else ""
    try:
        async with (
            asyncio.timeout(REQUEST_SECONDS),
            aiohttp.ClientSession(middlewares=[_only_an_upgrade], auto_decompress=False) as session,
            session.ws_connect(
                url,
                protocols=[_PROTOCOL],
                headers={"Accept-Encoding": "identity"}
                | ({"Authorization": f"Bearer {token}"} if token else {}),
                ssl=credentials.tls,
                server_hostname=connection.access.tls_server_name or None,
                proxy=connection.proxy,
                timeout=aiohttp.ClientWSTimeout(ws_close=1),
            ) as socket,
        ):
            await socket.send_bytes(_DATA + line + b"\n")
            return await _read_line(socket, max_bytes)
    except TimeoutError:
        raise Unreachable("no answer came in time") from None
    except aiohttp.ClientResponseError as error:  # Its text holds the request's headers.
        raise BadResponse(f"the connection was not upgraded (HTTP {error.status})") from None
    except (aiohttp.ClientError, ConnectionError, ssl.SSLError) as error:
        cause = error.__cause__ if isinstance(error, aiohttp.ClientConnectorError) else error
        raise Unreachable(f"the connection to {url.origin()} failed: {cause}") from None


async def _only_an_upgrade(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Left alone, aiohttp would follow a node's redirect, and drop the text of a refusal."""
    response = await send(request)
    if response.status == _SWITCHING_PROTOCOLS:
        return response
    async with response:
        raise await read_refusal(response)


async def _read_line(socket: aiohttp.ClientWebSocketResponse, max_bytes: int) -> bytes:
    data, error = bytearray(), bytearray()
    async for message in socket:
        if message.type != aiohttp.WSMsgType.BINARY:
            break
        (error if message.data.startswith(_ERROR) else data).extend(message.data[1:])
        if len(data) + len(error) > max_bytes:
            raise BadResponse(f"the answer is larger than {max_bytes} bytes")
        if len(data) > _PORT_BYTES and data.endswith(b"\n"):
            return bytes(data[_PORT_BYTES:])
    raise Unreachable(
        error[_PORT_BYTES:].decode(errors="replace") or "the connection ended before the answer"
    )
