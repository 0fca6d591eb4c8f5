import pytest
from aiohttp import web

from cotenant.kube import client as client_module
from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
from cotenant.kube.errors import ApiError, BadResponse, Conflict, NotFound, Unreachable
from cotenant.kube.resources import CONFIG_MAPS, NODES, PODS
from tests.support import objects
from tests.support.proxy import Proxy


def config_map(name, **data):
    return objects.config_map(data, name=name, namespace="default")


async def test_each_verb(client, member):
    await client.create(CONFIG_MAPS, config_map("a"), dry_run=True)
    created = await client.create(CONFIG_MAPS, config_map("a", x="1"))
    await client.replace(CONFIG_MAPS, created | {"data": {"x": "2"}})
    await client.patch(CONFIG_MAPS, "a", {"data": {"y": "3"}}, namespace="default")
    operations = [{"op": "add", "path": "/data/z", "value": "4"}]
    await client.patch(CONFIG_MAPS, "a", operations, namespace="default", kind="json")
    with pytest.raises(Conflict) as conflict:
        await client.apply(CONFIG_MAPS, config_map("a", x="5"), field_manager="other")
    assert conflict.value.causes[0]["field"] == ".data.x"
    await client.apply(CONFIG_MAPS, config_map("a", x="5"), field_manager="other", force=True)
    assert (await client.get(CONFIG_MAPS, "a", namespace="default"))["data"] == {"x": "5", "y": "3", "z": "4"}

    with pytest.raises(Conflict):
        await client.replace(CONFIG_MAPS, created)
    with pytest.raises(Conflict):
        await client.delete(CONFIG_MAPS, "a", namespace="default", uid="another")
    await client.delete(CONFIG_MAPS, "a", namespace="default", uid=created["metadata"]["uid"])
    with pytest.raises(NotFound, match='configmaps "a" not found'):
        await client.get(CONFIG_MAPS, "a", namespace="default")


async def test_a_list_reads_every_page_and_gives_each_object_its_kind(client, member, monkeypatch):
    monkeypatch.setattr(client_module, "PAGE_SIZE", 2)
    for name in "abcdef":
        member.create(objects.node(name, labels={"a.example/pool": "x" if name == "c" else "y"}))
    found = await client.list(NODES, label_selector="a.example/pool in (y, z)")
    assert [(each["kind"], each["metadata"]["name"]) for each in found] == [
        ("Node", name) for name in "abdef"
    ]


async def test_unknown_fields_are_told_or_refused(client):
    odd, warnings = config_map("a") | {"colour": 1}, []
    with pytest.raises(ApiError, match='unknown field "colour"'):
        await client.create(CONFIG_MAPS, odd, field_validation="Strict")
    await client.create(CONFIG_MAPS, odd, field_validation="Warn", on_warning=warnings.append)
    assert warnings == ['unknown field "colour"']


async def test_before_write_stops_writes_and_no_reads(member):
    def gate():
        raise PermissionError

    async with Client(load_connection(member.kubeconfig), before_write=gate) as client:
        with pytest.raises(PermissionError):
            await client.create(NODES, objects.node("a"))
        assert await client.list(NODES) == []


async def test_a_lost_connection_is_unreachable_and_the_next_call_reconnects(member, tmp_path):
    with Proxy(member.url) as proxy:
        (tmp_path / "config").write_text(proxy.kubeconfig(member.kubeconfig))
        async with Client(load_connection(tmp_path / "config")) as client:
            proxy.refuse()
            with pytest.raises(Unreachable, match=proxy.url):
                await client.list(NODES)
            proxy.resume()
            assert await client.list(NODES) == []


def test_a_name_stays_one_segment_of_the_path():
    assert PODS.path("../x?y", namespace="a/b") == "/api/v1/namespaces/a%2Fb/pods/..%2Fx%3Fy"
    for name in ("", ".."):
        with pytest.raises(ValueError, match="cannot be empty"):
            PODS.path(name, namespace="default")


async def test_a_brief_429_is_retried_and_a_long_one_is_left_to_the_caller(scripted):
    pauses = ["0", "0", None, "60"]

    async def handler(request):
        pause = pauses.pop(0)
        return web.Response(status=429, headers={"Retry-After": pause}) if pause else web.json_response({})

    client = await scripted(handler)
    assert await client.get(NODES, "a") == {}
    with pytest.raises(ApiError) as refusal:
        await client.get(NODES, "a")
    assert (refusal.value.code, refusal.value.retry_after_seconds) == (429, 60)


async def test_a_redirect_is_not_followed_and_no_token_goes_out_in_the_clear(scripted):
    requests = []

    async def handler(request):
        requests.append((request.path, request.headers.get("Authorization")))
        return web.Response(status=302, headers={"Location": "/elsewhere"})

    client = await scripted(handler, token="s3cret")
    with pytest.raises(ApiError, match="HTTP 302"):
        await client.get(NODES, "a")
    assert requests == [("/api/v1/nodes/a", None)]


@pytest.mark.parametrize("body", [b"<html>", b"[]", b'{"a":' * 100_000, b'{"a": "\xff"}'], ids=range(4))
async def test_an_answer_that_is_no_object_is_a_bad_response(scripted, body):
    async def handler(request):
        return web.Response(body=body)

    with pytest.raises(BadResponse):
        await (await scripted(handler)).get(NODES, "a")


async def test_an_answer_beyond_its_limit_is_refused(scripted):
    async def handler(request):
        return web.Response(body=b"x" * 2000)

    with pytest.raises(BadResponse, match="larger than 1000 bytes"):
        await (await scripted(handler)).read("/version", max_bytes=1000)
