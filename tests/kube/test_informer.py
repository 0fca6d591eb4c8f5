"""The informer on a real API server, in both encodings."""

import asyncio
import shutil

import pytest

from cotenant.kube import informer as informer_module
from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
from cotenant.kube.errors import Expired, Unreachable
from cotenant.kube.informer import Informer, JsonDecoder
from cotenant.kube.protobuf_decoder import ProtobufDecoder, SlimKind
from cotenant.kube.resources import NODES, PODS
from cotenant.sandbox.children import Children
from cotenant.sandbox.control_plane import ETCD_CLIENT_URL, ControlPlane
from tests.support import objects
from tests.support.cluster import Cluster
from tests.support.proxy import Proxy
from tests.support.waiting import eventually_async

LABELLED = SlimKind(
    "Node", {"Node": {"metadata": (1, "Metadata")}, "Metadata": {"labels": (11, "map<string, string>")}}
)
DECODERS = {
    "protobuf": ProtobufDecoder(LABELLED, lambda node: node.metadata.labels["v"]),
    "json": JsonDecoder(lambda node: node["metadata"]["labels"]["v"]),
}
both = pytest.mark.parametrize("decoder", DECODERS.values(), ids=DECODERS)


@pytest.fixture(autouse=True)
def _small_pages_and_short_pauses(monkeypatch):
    monkeypatch.setattr(informer_module, "PAGE_SIZE", 2)
    monkeypatch.setattr(informer_module, "LONGEST_PAUSE_SECONDS", 0.5)


@pytest.fixture
async def proxied(member, cleanup, tmp_path):
    proxy = cleanup.enter_context(Proxy(member.url))
    (tmp_path / "config").write_text(proxy.kubeconfig(member.kubeconfig))
    return proxy, await cleanup.enter_async_context(Client(load_connection(tmp_path / "config")))


def put(member, names, value="1", size=0):
    for name in names:
        member.apply(objects.node(name, labels={"v": value}, annotations={"padding": "x" * size}))


def errors_of(informer):
    errors = []
    informer.add_health_handler(lambda: errors.append(informer.error))
    return errors


async def caught_up(informer, **expected):
    await eventually_async(lambda: informer.current and dict(informer.items()) == expected)


@both
async def test_one_paged_list_and_then_each_change_once(client, member, run, decoder):
    put(member, "abcde")
    informer = Informer(client, NODES, decoder, watch_seconds=1)
    assert informer.problem() == "nodes are being listed"
    seen = run(informer)
    await informer.wait_synced()
    assert seen == [(name, None, "1") for name in "abcde"]

    put(member, "a", "2")
    member.delete("Node", "b")
    listed_at = informer.confirmed_at
    await eventually_async(lambda: informer.confirmed_at > listed_at + 1.5)
    put(member, "f")

    await caught_up(informer, a="2", c="1", d="1", e="1", f="1")
    assert seen[5:] == [("a", "1", "2"), ("b", "1", None), ("f", None, "1")]
    assert (informer.lists_completed, informer.problem()) == (1, None)


async def test_namespace_selectors_and_metadata_only(client, member, run):
    member.create(objects.pod("elsewhere", namespace="kube-system", labels={"app": "web"}))
    member.create(objects.pod("listed", labels={"app": "web"}, nodeName="n1"))
    member.create(objects.pod("other-node", labels={"app": "web"}, nodeName="n2"))
    decoder = JsonDecoder(lambda pod: "spec" in pod, metadata_only=True)
    selectors = {"field_selector": "spec.nodeName=n1", "label_selector": "app=web"}
    informer = Informer(client, PODS, decoder, namespace="default", **selectors)
    run(informer)
    await caught_up(informer, **{"default/listed": False})

    member.create(objects.pod("watched", labels={"app": "web"}, nodeName="n1"))
    member.patch("Pod", "listed", {"metadata": {"labels": {"app": "db"}}})

    await caught_up(informer, **{"default/watched": False})


async def test_a_failing_handler_or_record_hides_nothing_else(client, member, run):
    put(member, "ac")
    member.create(objects.node("b-without-the-label"))
    informer = Informer(client, NODES, DECODERS["json"])
    informer.add_handler(lambda *_: 1 / 0)
    seen = run(informer)
    await caught_up(informer, a="1", c="1")
    assert len(seen) == 2


@both
async def test_a_connection_cut_in_a_page_or_a_frame_loses_nothing(member, proxied, run, decoder):
    proxy, client = proxied
    put(member, "abcde", size=40_000)
    informer = Informer(client, NODES, decoder)
    errors = errors_of(informer)
    proxy.after(140_000, "cut")
    seen = run(informer)
    await informer.wait_synced()
    assert isinstance(errors[0], Unreachable)

    errors.clear()
    proxy.after(30_000, "cut")
    put(member, "a", "2", size=40_000)

    await caught_up(informer, a="2", b="1", c="1", d="1", e="1")
    assert isinstance(errors[0], Unreachable)
    assert (len(seen), informer.lists_completed) == (6, 1)


async def test_a_watch_that_goes_silent_is_replaced(member, proxied, run, monkeypatch):
    monkeypatch.setattr(informer_module, "WATCH_GRACE_SECONDS", 1)
    proxy, client = proxied
    informer = Informer(client, NODES, DECODERS["protobuf"], watch_seconds=1)
    errors = errors_of(informer)
    run(informer)
    await informer.wait_synced()

    proxy.stall(new_connections=False)
    put(member, "a")

    await caught_up(informer, a="1")
    assert any("did not answer in time" in str(error) for error in errors)


async def test_after_a_restart_on_a_compacted_etcd_a_relist_drops_what_vanished(member, proxied, run):
    """One restart serves for a watch in each encoding, and for a list that is between two pages."""
    proxy, client = proxied
    put(member, "abcde")
    watching = [Informer(client, NODES, decoder) for decoder in DECODERS.values()]
    changes = [run(informer) for informer in watching]
    await asyncio.gather(*(informer.wait_synced() for informer in watching))
    listing = Informer(client, NODES, DECODERS["protobuf"])
    listing.add_handler(lambda key, old, new: proxy.refuse() if (key, old) == ("b", None) else None)
    errors = [errors_of(informer) for informer in (*watching, listing)]
    run(listing)
    await eventually_async(lambda: all(informer.error for informer in (*watching, listing)))
    assert not listing.synced

    member.delete("Node", "a")
    put(member, "c", "2")
    put(member, "f")
    revision = member.get("Node", "f")["metadata"]["resourceVersion"]
    with member.down_and_compacted(revision):
        pass
    proxy.resume()

    for informer, met in zip((*watching, listing), errors, strict=True):
        await caught_up(informer, b="1", c="2", d="1", e="1", f="1")
        assert any(isinstance(error, Expired) for error in met)
    for seen in changes:
        assert seen[5:] == [("c", "1", "2"), ("f", None, "1"), ("a", "1", None)]


async def test_a_server_that_was_restored_from_a_backup_is_listed_again(tmp_path, run, cleanup):
    def restart(*, between):
        for child in children.started:
            child.kill()
        (plane.directory / ETCD_CLIENT_URL.removeprefix("unix://")).unlink(missing_ok=True)
        between()
        plane.start()
        plane.wait_ready()

    children = cleanup.enter_context(Children())
    plane = ControlPlane(tmp_path / "plane", children)
    data, backup = plane.directory / "etcd", tmp_path / "backup"
    restart(between=lambda: None)
    put(Cluster(plane), "ab")
    restart(between=lambda: shutil.copytree(data, backup))
    for value in range(100):  # More than the server writes by itself as it starts.
        put(Cluster(plane), "bc", str(value))
    client = await cleanup.enter_async_context(Client(load_connection(plane.kubeconfig)))
    informer = Informer(client, NODES, DECODERS["protobuf"])
    run(informer)
    await caught_up(informer, a="1", b="99", c="99")

    restart(between=lambda: (shutil.rmtree(data), backup.rename(data)))
    await caught_up(informer, a="1", b="1")
