import asyncio
import threading

from cotenant.webhook import lanes
from tests.webhook.pods import pod


async def test_the_usual_pod_waits_for_neither_a_config_nor_a_large_pod():
    released = threading.Event()
    large = pod(annotations={"note": "x" * lanes.LARGE_BYTES})
    slow = asyncio.gather(
        lanes.for_config(lambda: released.wait(60)), lanes.for_pod(lambda: released.wait(60), large)
    )
    await asyncio.sleep(0)
    await lanes.for_pod(released.set, pod())
    assert await slow == [True, True]
