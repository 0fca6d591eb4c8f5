import asyncio

from cotenant.kube import yielding


async def test_a_hundred_syncs_add_one_slice_to_a_pass_of_the_loop_and_all_advance(monkeypatch):
    monkeypatch.setattr(yielding, "TURN_SECONDS", -1)
    done = []

    async def sync(number):
        async for _ in yielding.in_turns(range(3 * yielding.SLICE)):
            done.append(number)

    syncs = asyncio.gather(*map(sync, range(100)))
    while not syncs.done():
        before = len(done)
        await asyncio.sleep(0)
        assert len(done) <= before + 1
    assert done == [*range(100)] * 3
