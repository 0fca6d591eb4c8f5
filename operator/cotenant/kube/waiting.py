"""Waiting for news, but not for ever."""

import asyncio
import contextlib


async def wait_for_news(news: asyncio.Event, seconds: float | None) -> None:
    """Return when `news` is set or `seconds` have passed, and clear it."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await news.wait()
    news.clear()
