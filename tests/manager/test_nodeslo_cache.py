import json
from unittest.mock import AsyncMock

from cotenant.manager.nodeslo_cache import NodeSLOCache


def nodeslo(version):
    return {"metadata": {"name": "n1", "resourceVersion": str(version)}}


def test_the_late_answer_to_a_write_does_not_hide_a_newer_edit():
    cache = NodeSLOCache(AsyncMock())
    cache.observe("MODIFIED", json.dumps(nodeslo(11)).encode())
    assert cache.store(nodeslo(10)) == nodeslo(10)
    assert cache.get("n1") == nodeslo(11)
    cache.store(nodeslo(12))
    assert cache.get("n1") == nodeslo(12)


async def test_a_refresh_follows_an_etcd_that_was_restored():
    cache = NodeSLOCache(AsyncMock(**{"get.return_value": nodeslo(5)}))
    cache.store(nodeslo(11))
    await cache.refresh("n1")
    assert cache.get("n1") == nodeslo(5)


def test_only_the_very_version_that_is_held_counts_as_an_echo():
    cache = NodeSLOCache(AsyncMock())
    cache.store(nodeslo(11))
    assert [cache.holds("n1", version) for version in ("10", "11", "12")] == [False, True, False]
    assert not cache.holds("n2", "11")
