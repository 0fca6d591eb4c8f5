"""What lending remembers for a while. Each wait is set to 0, so that it ends at the loop's next turn."""

import asyncio

from cotenant.api.keys import BATCH_CPU
from cotenant.manager import lending_evictions, lending_queue
from cotenant.policy.lending.queue import WaitingPod, Want

WANT = Want(((BATCH_CPU, 1000),), frozenset())
NEW, REFUSED = WaitingPod(WANT, refused=False), WaitingPod(WANT, refused=True)


async def timers_ring():
    await asyncio.sleep(0.001)


async def test_a_flapping_queue_is_one_change_and_its_end_another(monkeypatch):
    monkeypatch.setattr(lending_queue, "LINGER_SECONDS", 0)
    seen = []
    waiting = lending_queue.WaitingPods(lambda _: seen.append(set(waiting.wants)))
    for key in "abc":
        waiting.pod_event(key, None, NEW)
        waiting.pod_event(key, NEW, REFUSED)
        waiting.pod_event(key, REFUSED, None)
    assert seen == [{WANT}]
    await timers_ring()
    assert seen == [{WANT}, set()]


async def test_a_pod_that_no_scheduler_has_tried_counts_only_if_it_stays(monkeypatch):
    monkeypatch.setattr(lending_queue, "PLACING_SECONDS", 0)
    waiting = lending_queue.WaitingPods(lambda _: None)
    waiting.pod_event("placed", None, NEW)
    waiting.pod_event("placed", NEW, None)
    await timers_ring()
    assert not set(waiting.wants)
    waiting.pod_event("stays", None, NEW)
    await timers_ring()
    assert set(waiting.wants) == {WANT}


async def test_a_halt_ends_and_a_pod_that_was_not_evicted_counts_again(monkeypatch):
    for name in ("HALT_SECONDS", "VICTIM_SECONDS"):
        monkeypatch.setattr(lending_evictions, name, 0)
    seen = []
    state = lending_evictions.TakingBack(lambda node: seen.append((node in state, "a/b" in state.victims)))
    state.note("n", "a/b")
    await timers_ring()
    assert (seen[0], seen[-1]) == ((True, True), (False, False))
