"""The listener and the handlers in one process, for what no API server would send."""

import asyncio
import base64
import json
import logging

import aiohttp
import pytest

from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
from cotenant.kube.informer import JsonDecoder
from cotenant.kube.resources import RUNTIME_CLASSES
from cotenant.sandbox.children import LOOPBACK, free_port
from cotenant.serve.options import Address
from cotenant.webhook.handlers import Handlers
from cotenant.webhook.lookup import Lookup
from cotenant.webhook.profiles import Profiles
from cotenant.webhook.server import MAX_BODY_BYTES, Server
from tests.support import objects
from tests.support.waiting import eventually_async
from tests.webhook.pods import CPU, POLICY, QUOTA, batch_pod, container, pod, review

ROUTES = Handlers("ours", (), runtime_handlers=None, profiles=None).routes(observe_only=False)


def runtime_handlers(client):
    return Lookup(client, RUNTIME_CLASSES, JsonDecoder(lambda each: each["handler"]))


def listening(port, routes=ROUTES):
    return Server(routes).listening(Address(LOOPBACK, port), None, shutdown_delay_seconds=0)


async def post(route, body, routes=ROUTES):
    port = free_port()
    data = body if isinstance(body, bytes) else json.dumps(body)
    async with (
        listening(port, routes),
        aiohttp.request("POST", f"http://{LOOPBACK}:{port}{route}", data=data) as response,
    ):
        return (await response.json())["response"] if response.ok else response.status


def patch_of(response):
    return json.loads(base64.b64decode(response["patch"]))


async def test_the_patch_touches_our_annotations_and_nothing_else():
    init = [container("proxy", restartPolicy="Always")]
    newer = batch_pod(container(limits={CPU: "1k"}, invented={"a": None}), initContainers=init, novel=[1.5])
    newer["metadata"]["annotations"] = {"theirs": "kept"}
    patch = patch_of(await post("/mutate-pod", review(newer)))
    assert {(each["op"], each["path"]) for each in patch} == {
        ("add", "/metadata/annotations/node.koordinator.sh~1extended-resource-spec"),
        ("add", "/metadata/annotations/cotenant.dev~1batch-spec"),
    }


@pytest.mark.parametrize("route", ROUTES)
async def test_a_bug_of_ours_admits_the_object_and_is_logged(route, caplog):
    async def broken(_):
        raise KeyError("bug")

    response = await post(route, review(batch_pod()), {route: broken})
    assert (response["uid"], response["allowed"], "patch" in response) == ("1", True, False)
    assert "let it pass unchanged" in response["warnings"][0]
    assert [record.message for record in caplog.records if record.levelno >= logging.ERROR] == [
        "review failed"
    ]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        pytest.param(b"", 400, id="empty"),
        pytest.param(b'{"request": {"uid": 1}}', 400, id="wrong type"),
        pytest.param(b'{"request": {"uid": "\xff"}}', 400, id="no UTF-8"),
        pytest.param(b'{"request": {"object": {"a":' + b"[" * 100_000, 400, id="deep"),
    ],
)
async def test_what_is_no_review_is_refused_over_http(body, status):
    assert await post("/mutate-pod", body) == status


async def test_an_oversized_body_is_refused_before_it_is_read():
    port = free_port()
    async with listening(port):
        reader, writer = await asyncio.open_connection(LOOPBACK, port)
        writer.write(
            b"POST /mutate-pod HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % (MAX_BODY_BYTES + 1)
        )
        assert b" 413 " in await reader.readline()
        writer.close()


async def test_an_unknown_route_is_not_an_approval():
    assert await post("/mutate-pods", review(batch_pod())) == 404


async def test_a_flood_of_errors_is_cut_short():
    annotations = {f"{POLICY}/container.c{index}": "mode: \x1b[2J" for index in range(30)}
    lines = (await post("/validate-pod", review(pod(annotations=annotations))))["status"]["message"].split(
        "\n"
    )
    assert (lines[0], lines[-1], len(lines)) == ("30 errors:", "- and 10 more", 22)
    assert all(line.isprintable() for line in lines)


@pytest.mark.parametrize(
    ("change", "allowed"),
    [
        pytest.param({"system-config": "{}"}, True, id="another key"),
        pytest.param({"cpu-burst-config": "{}"}, True, id="a repair"),
        pytest.param(
            {"cpu-burst-config": "clusterStrategy: {cpuBurstPercent: 0, policy: auto}"}, False, id="it"
        ),
        pytest.param({"system-config": "{"}, False, id="a new error"),
    ],
)
async def test_a_stored_error_blocks_only_edits_of_its_own_key(change, allowed):
    stored = {"cpu-burst-config": "clusterStrategy: {cpuBurstPercent: 0}"}
    old, new = objects.config_map(stored), objects.config_map(stored | change)
    response = await post(
        "/validate-config", review(new, old, namespace="ours", name="slo-controller-config")
    )
    assert response["allowed"] == allowed
    assert ("still invalid" in str(response.get("warnings"))) == ("cpu-burst-config" not in change)


async def test_a_call_that_is_half_received_at_shutdown_is_answered():
    port, body = free_port(), json.dumps(review(batch_pod())).encode()
    server = Server(ROUTES)
    serving = server.listening(Address(LOOPBACK, port), None, shutdown_delay_seconds=0)
    await serving.__aenter__()
    reader, writer = await asyncio.open_connection(LOOPBACK, port)
    head = b"POST /mutate-pod HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n"
    writer.write(head % len(body))
    await eventually_async(lambda: server._in_flight)
    leaving = asyncio.create_task(serving.__aexit__(None, None, None))

    async def refuses_connections():
        try:
            (await asyncio.open_connection(LOOPBACK, port))[1].close()
        except ConnectionError:
            return True

    await eventually_async(refuses_connections)
    await asyncio.sleep(0.5)
    writer.write(body)
    answer = await reader.read()
    assert answer.startswith(b"HTTP/1.1 200")
    assert b"Connection: close" in answer
    assert b'"patch"' in answer
    writer.close()
    await leaving


async def test_a_runtime_class_that_the_watch_has_not_brought_yet_is_looked_up(hub, monkeypatch):
    monkeypatch.setattr("cotenant.webhook.lookup.LOOKUP_SECONDS", 60)
    async with Client(load_connection(hub.kubeconfig)) as client:
        classes = runtime_handlers(client)
        watching = asyncio.create_task(classes.run())
        await classes._records.wait_synced()
        watching.cancel()
        hub.create(
            {
                "apiVersion": "node.k8s.io/v1",
                "kind": "RuntimeClass",
                "metadata": {"name": "vm"},
                "handler": "kata",
            }
        )
        routes = Handlers("ours", (), classes, None).routes(observe_only=False)
        [operation] = patch_of(await post("/mutate-pod", review(batch_pod(runtimeClassName="vm")), routes))
    assert operation["value"][QUOTA] == "400000"


async def test_a_runtime_class_that_cannot_be_read_gives_a_warning(hub, tmp_path):
    powerless = hub.plane.write_kubeconfig(tmp_path / "kubeconfig", user="nobody", groups=())
    async with Client(load_connection(powerless)) as client:
        routes = Handlers("ours", (), runtime_handlers(client), None).routes(observe_only=False)
        response = await post("/mutate-pod", review(batch_pod(runtimeClassName="vm")), routes)
    assert 'RuntimeClass "vm" could not be read, so no Kata VM is sized' in response["warnings"][0]
    assert patch_of(response)


async def test_profiles_that_cannot_be_read_change_nothing_and_give_a_warning():
    routes = Handlers("ours", (), None, Profiles(client=None)).routes(observe_only=False)
    response = await post("/apply-profiles", review(pod()), routes)
    assert response["allowed"]
    assert "patch" not in response
    assert response["warnings"][0].startswith("no ClusterColocationProfile is applied, because")
