"""The plugin against a replayed runtime of each NRI version."""

import asyncio
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.api.memory_policy import Flag, MemoryPolicy, Mode
from cotenant.nri import model, plugin, ttrpc
from cotenant.nri.model import Adjustment
from tests.support import nri_runtime
from tests.support.fixture_node import FixtureNode
from tests.support.nri_runtime import CONTAINERD_OF_NRI, Container, PluginError, Sandbox
from tests.support.waiting import eventually_async

LIMITS = {"cpu.shares": "4096", "cpu.max": "400000 100000", "memory.max": "4294967296", "memory.min": "4096"}
ON_THE_WIRE = {"shares": 4096, "quota": 400000, "period": 100000, "limit": 4294967296, "memory.min": "4096"}


class Recorder:
    def __init__(self):
        self.syncs, self.events, self.causes = [], [], []
        self.on_create = lambda: Adjustment(resources=LIMITS)
        self.free = asyncio.Event()
        self.free.set()

    def keeps(self, key):
        return key == "ours"

    def synchronize(self, *state):
        self.syncs.append(state)

    def create(self, sandbox, container):
        return self.on_create()

    def update(self, sandbox, container, asked):
        return {"cpu.shares": str(int(asked["cpu.shares"]) * 2)}

    async def notify(self, event, sandbox, container):
        self.events.append((event.name, sandbox.name, container.name))
        await self.free.wait()

    def answered(self, call, seconds):
        pass

    def disconnected(self, cause):
        self.causes.append(cause)


def pod(name="web", **fields):
    sandbox = Sandbox(f"sandbox-{name}", f"uid-{name}", name, "/kubepods/pod1", **fields)
    return sandbox, Container(f"id-{name}", sandbox, "main", "/kubepods/pod1/c", {"shares": 2})


@pytest.fixture
def runtime():
    with FixtureNode() as host:
        yield host.runtime


@pytest.fixture
async def handler(runtime):
    recorder = Recorder()
    task = asyncio.create_task(plugin.Plugin(runtime.path, recorder).run())
    yield recorder
    assert not task.done()
    task.cancel()
    await asyncio.wait([task])


async def connect(runtime):
    runtime.start()
    await eventually_async(lambda: runtime.plugin, interval=0.01)


@pytest.mark.parametrize("version", CONTAINERD_OF_NRI, ids=str)
async def test_a_pods_life(runtime, handler, version):
    runtime.version = version
    await connect(runtime)
    sandbox, container = pod(annotations={"large": "x" * 20_000})

    def live():
        runtime.run_sandbox(sandbox)
        assert runtime.create(container) == ON_THE_WIRE
        runtime.start_container(container)
        assert runtime.update(container, {"shares": 100}) == {"shares": 200}
        runtime.remove_sandbox(sandbox)

    await asyncio.to_thread(live)
    assert (runtime.plugin.name, runtime.plugin.index) == ("cotenant", "50")
    of_container = (
        "StartContainer",
        "PostStartContainer",
        "PostUpdateContainer",
        "StopContainer",
        "RemoveContainer",
    )
    assert handler.events == [
        ("RunPodSandbox", "web", ""),
        *((event, "web", "main") for event in of_container),
        ("StopPodSandbox", "web", ""),
        ("RemovePodSandbox", "web", ""),
    ]
    [(told, _, _)] = handler.syncs
    assert told.takes_memory_policy == (version == (0, 12))


@pytest.mark.parametrize("version", [(0, 6), (0, 8)], ids=["whole, above ttrpc's limit", "in parts"])
async def test_a_large_sync_shows_every_container_and_keeps_only_our_keys(runtime, handler, version):
    runtime.version, runtime.objects_per_sync = version, 40
    for number in range(150):
        sandbox, container = pod(f"p{number}", labels={"ours": "1", "app": "x"})
        container.env, container.state = "x" * 30_000, nri_runtime.RUNNING
        runtime.sandboxes[sandbox.id], runtime.containers[container.id] = sandbox, container
    await connect(runtime)
    [(_, sandboxes, containers)] = await eventually_async(lambda: handler.syncs)
    assert [each.labels for each in sandboxes] == [{"ours": "1"}] * 150
    assert [each.id for each in containers if each.running] == list(runtime.containers)


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (struct.pack(">II", 1, 10) + struct.pack(">IIBB", 17 << 20, 9, 1, 0), "above the limit of 16777216"),
        (struct.pack(">II", 1, 2**31), "above the limit of 16777216"),
        (struct.pack(">II", 7, 0), "conversation 7 is not one of NRI's"),
        (struct.pack(">II", 1, 12) + struct.pack(">IIBB", 2, 9, 1, 0) + b"\xff\xff", "Error parsing message"),
    ],
    ids=["oversized message", "oversized frame", "unknown conversation", "broken protobuf"],
)
async def test_what_cannot_be_followed_is_named_and_the_plugin_connects_again(runtime, handler, sent, cause):
    await connect(runtime)
    runtime.plugin.stream.sendall(sent)
    await eventually_async(lambda: len(handler.syncs) == 2)
    assert cause in handler.causes[-1]


async def test_the_plugin_outlives_a_missing_a_refusing_and_a_restarting_runtime(runtime, handler):
    await eventually_async(lambda: handler.causes[-1] == "nothing listens on the NRI socket")
    runtime.refusal = "not you"
    runtime.start()
    await eventually_async(lambda: "the runtime refused the registration: not you" in handler.causes)
    runtime.refusal = None
    await eventually_async(lambda: runtime.plugin)
    runtime.stop()
    await connect(runtime)
    await eventually_async(lambda: len(handler.syncs) == 2)


async def test_slow_work_is_not_waited_for_beyond_the_runtimes_deadline(runtime, handler):
    await connect(runtime)
    handler.free.clear()
    await asyncio.to_thread(runtime.tell, "StartContainer", *pod(), timeout_seconds=0.1)
    assert await asyncio.to_thread(runtime.create, pod()[1]) == ON_THE_WIRE


async def test_only_a_refusal_stops_a_container(runtime, handler):
    def refuse():
        raise plugin.Refusal("bad policy")

    await connect(runtime)
    handler.on_create = lambda: 1 / 0
    assert await asyncio.to_thread(runtime.create, pod()[1]) == {}
    handler.on_create = refuse
    with pytest.raises(PluginError, match="bad policy"):
        await asyncio.to_thread(runtime.create, pod()[1])
    with pytest.raises(PluginError, match=r"^\(12, "):
        await asyncio.to_thread(runtime.plugin.call, "MethodOfALaterRelease", b"")


async def test_updates_have_been_applied_when_deliver_returns(runtime):
    containers = [pod(f"p{number}")[1] for number in range(100)]
    runtime.containers = {each.id: each for each in containers}
    runtime.start()
    await plugin.deliver(runtime.path, dict.fromkeys([*runtime.containers, "ended"], LIMITS))
    assert [each.resources for each in containers] == [ON_THE_WIRE] * 100
    assert (runtime.plugin, runtime.synchronized) == (None, ["cotenant-updates"])


@pytest.mark.parametrize("version", CONTAINERD_OF_NRI, ids=str)
async def test_no_sync_is_asked_for_that_would_wait_for_a_stopping_container(runtime, version):
    runtime.version, runtime.is_stopping_a_container = version, True
    recorder, looks = Recorder(), []

    def any_stopping():
        looks.append(runtime.is_stopping_a_container)
        return looks[-1]

    runtime.start()
    task = asyncio.create_task(plugin.Plugin(runtime.path, recorder, any_stopping).run())
    try:
        if version >= (0, 8):
            await eventually_async(lambda: len(looks) > 2, interval=0.01)
            assert (recorder.causes, runtime.registered) == ([plugin.WAITING_FOR_STOP], ["cotenant"])
            runtime.is_stopping_a_container = False
        await eventually_async(lambda: recorder.syncs, interval=0.01)
        assert runtime.blocked_by == []
    finally:
        task.cancel()
        await asyncio.wait([task])


@pytest.mark.parametrize(
    ("policy", "field"),
    [
        pytest.param(MemoryPolicy(Mode.MPOL_DEFAULT), "6200", id="the default is an empty message"),
        pytest.param(
            MemoryPolicy(Mode.MPOL_INTERLEAVE, (0, 2, 3), (Flag.MPOL_F_STATIC_NODES,)),
            "620c" + "0803" + "1205" + b"0,2-3".hex() + "1a0100",
            id="a flag whose number is zero is sent",
        ),
    ],
)
def test_memory_policy_on_the_wire(policy, field):
    reply = model.write_adjustment(Adjustment(memory_policy=policy)).SerializeToString()
    assert nri_runtime.dig(reply, 1, 6).hex() == field


def test_no_limit_is_minus_one_on_the_wire():
    update = model.write_update("id", {"cpu.max": "max 100000", "memory.max": "max"}).SerializeToString()
    resources = nri_runtime.decode_resources(nri_runtime.dig(update, 2, 1))
    assert resources == {"quota": -1, "period": 100000, "limit": -1}


@given(st.lists(st.binary(max_size=60), max_size=5), st.integers(1, 30))
def test_messages_survive_any_cutting_and_interleaving(bodies, piece):
    data = b"".join(struct.pack(">IIBB", len(body), 1, 1, 0) + body for body in bodies)

    async def received():
        reader = asyncio.StreamReader()
        for start in range(0, len(data), piece):
            part = data[start : start + piece]
            reader.feed_data(b"".join(struct.pack(">II", each, len(part)) + part for each in (1, 2)))
        reader.feed_eof()
        channel = ttrpc.Channel(reader, None)
        return [await channel.receive() for _ in range(2 * len(bodies))]

    frames = asyncio.run(received())
    for conversation in (1, 2):
        assert [frame.body for frame in frames if frame.conversation == conversation] == bodies
