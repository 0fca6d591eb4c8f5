"""Counting work, which unlike time is the same on every machine."""

import sys


def lines_run(work):
    """Return how many lines of Python `work` runs."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += event == "line"
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(earlier)
    return count
