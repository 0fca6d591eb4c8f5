"""Waiting for what happens in other processes."""

import asyncio
import inspect
import time

TIMEOUT = 60
# What a check raises while an object or a field is not there yet.
NOT_YET = (AssertionError, LookupError)


def eventually(check, *, timeout=TIMEOUT, interval=0.1):
    """Call `check` until it returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {timeout} s"
            return result
        except NOT_YET:
            if time.monotonic() > deadline:
                raise
        time.sleep(interval)


async def eventually_async(check, *, timeout=TIMEOUT, interval=0.05):
    """The same for a test that must keep its event loop running. `check` may be async."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
            if inspect.isawaitable(result):
                result = await result
            assert result, f"still {result!r} after {timeout} s"
            return result
        except NOT_YET:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(interval)


def holds(check, *, seconds, interval=0.1):
    """Assert that `check` stays true for a while."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert check()
        time.sleep(interval)
