import asyncio
import contextlib

from cotenant.kube.errors import Unreachable
from cotenant.kube.queue import WorkQueue
from tests.support.waiting import eventually_async


@contextlib.asynccontextmanager
async def running(work):
    queue = WorkQueue("test", work, workers=4)
    task = asyncio.create_task(queue.run())
    yield queue
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


async def test_a_name_added_during_its_pass_gets_one_more_pass_afterwards():
    steps, release = [], asyncio.Event()

    async def work(name):
        steps.append(f"start {name}")
        if name == "a":
            await release.wait()
            steps.append("end a")

    async with running(work) as queue:
        queue.add("a")
        await eventually_async(lambda: steps)
        for name in "aaab":
            queue.add(name)
        await eventually_async(lambda: "start b" in steps)
        release.set()
        await eventually_async(lambda: steps.count("end a") == 2)
    assert steps == ["start a", "start b", "end a", "start a", "end a"]


async def test_refusals_and_bugs_are_retried():
    failures, done = [Unreachable("away"), KeyError("a bug")], []

    async def work(name):
        if failures:
            raise failures.pop()
        done.append(name)

    async with running(work) as queue:
        queue.add("a")
        assert await eventually_async(lambda: done) == ["a"]
