"""The text of a CPU quota, which has a period on cgroup v2 and none on v1."""

from cotenant.api.node import cgroup_files as files


def quota_us(text: str) -> int | None:
    """Return None for no quota."""
    first = text.partition(" ")[0]
    return int(first) if first.isdigit() else None


def with_quota(text: str, quota: int | None) -> str:
    _, space, period = text.partition(" ")
    return f"{quota or (files.UNLIMITED if space else -1)}{space}{period}"


def quota_us_per_second(text: str) -> int | None:
    quota, period = quota_us(text), int(text.partition(" ")[2] or files.CFS_PERIOD_US)
    return quota and quota * 1_000_000 // period
