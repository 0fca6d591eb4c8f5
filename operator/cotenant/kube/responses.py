"""Reading an API server's answers within limits."""

import re
from typing import Any, TypeVar

import aiohttp
import msgspec

from cotenant.kube.errors import ApiError, BadResponse, refusal
from cotenant.kube.status import MIB, PROTOBUF_MAGIC, Status

MAX_JSON_BYTES = 256 * MIB  # A page of 500 objects of 500 KiB each.
MAX_REFUSAL_BYTES = 64 << 10
MAX_RETRY_AFTER_SECONDS = 300
MAX_JSON_DEPTH = 200

_TEXT_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])', re.DOTALL)

T = TypeVar("T")


def decode_json(content: Any, shape: type[T]) -> T:
    try:
        try:
            return msgspec.json.decode(content, type=shape)
        except RecursionError:
            # A free-form field may nest 10,000 levels deep. That must not hide the rest of its list or watch.
            return msgspec.json.decode(without_depths(bytes(content)), type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadResponse(f"the answer is not the JSON of an API server: {error}") from None


def without_depths(content: bytes) -> bytes:
    """Put null in place of each list or map that lies deeper than MAX_JSON_DEPTH."""
    kept, start, depth = [], 0, 0
    for token in _TEXT_OR_BRACKET.finditer(content):
        if token[1]:
            depth += 1
            if depth == MAX_JSON_DEPTH + 1:
                kept += [content[start : token.start()], b"null"]
                start = len(content)
        elif token[2]:
            depth -= 1
            if depth == MAX_JSON_DEPTH:
                start = token.end()
    return b"".join([*kept, content[start:]])


async def read_body(response: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    content = await _read_past(response, max_bytes)
    if len(content) > max_bytes:
        raise BadResponse(f"the answer for {response.url.path} is larger than {max_bytes} bytes")
    return content


async def read_refusal(response: aiohttp.ClientResponse) -> ApiError:
    """Return the error that an unsuccessful response stands for."""
    content = await _read_past(response, MAX_REFUSAL_BYTES)
    try:
        if content.startswith(PROTOBUF_MAGIC):
            # Only a process that has asked for protobuf gets here, so the others never load it.
            from cotenant.kube.protobuf_decoder import decode_status

            status = decode_status(content)
        else:
            status = decode_json(content, Status)
    except BadResponse:
        status = Status()
    pause = response.headers.get("Retry-After", "")[:9]
    return refusal(
        response.status,
        reason=status.reason,
        message=status.message or f"{response.url.path}: {response.reason}",
        causes=status.details.causes,
        retry_after_seconds=min(int(pause), MAX_RETRY_AFTER_SECONDS) if pause.isdecimal() else None,
    )


async def _read_past(response: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    """Read to the end, or until more than `max_bytes` have come."""
    content = bytearray()
    while len(content) <= max_bytes and (chunk := await response.content.readany()):
        content += chunk
    return bytes(content)
