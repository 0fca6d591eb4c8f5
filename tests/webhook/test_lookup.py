from unittest.mock import AsyncMock

import pytest

from cotenant.kube.errors import ApiError
from cotenant.kube.json_decoder import JsonDecoder
from cotenant.kube.resources import RUNTIME_CLASSES
from cotenant.webhook.lookup import Lookup


@pytest.mark.parametrize("code", [429, 500, 503])
async def test_what_was_last_seen_serves_while_the_api_server_refuses(code):
    client = AsyncMock(**{"get.side_effect": ApiError("overloaded", code=code)})
    lookup = Lookup(client, RUNTIME_CLASSES, JsonDecoder(lambda each: each["handler"]))
    lookup._records._apply([("ADDED", "vm", "1", b'{"handler": "kata"}')])

    assert await lookup.find("vm") == "kata"
    with pytest.raises(ApiError, match="overloaded"):
        await lookup.find("unseen")
    assert client.get.await_count == 2
