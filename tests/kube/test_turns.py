import asyncio

from cotenant.kube import turns


async def test_a_hundred_syncs_add_one_slice_to_a_pass_of_the_loop_and_all_advance(monkeypatch):
    monkeypatch.setattr(turns, "TURN_SECONDS", -1)
    done = []

    async def sync(number):
        async for _ in turns.in_turns(range(3 * turns.SLICE)):
            done.append(number)

    syncs = asyncio.gather(*map(sync, range(100)))
    while not syncs.done():
        before = len(done)
        await asyncio.sleep(0)
        assert len(done) <= before + 1
    assert done == [*range(100)] * 3
