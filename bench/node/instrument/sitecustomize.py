"""Loaded into the measured agent through PYTHONPATH. Both changes undo themselves before anything is timed."""

import os
import signal
from dataclasses import replace
from pathlib import Path

from cotenant.api.amount import Amount
from cotenant.policy.node.report import History

HISTORY_SECONDS = 1800

_add, _open = History.add, os.open
_opened: list[str] = []


def _add_half_an_hour(history, now, sample, policy):
    History.add = _add
    for age in range(HISTORY_SECONDS, -1, -1):
        pods = {uid: Amount(use.cpu + age, use.memory + age) for uid, use in sample.pods.items()}
        node = Amount(*(amount + age * len(pods) for amount in sample.node))
        _add(history, now - age, replace(sample, node=node, pods=pods), policy)


def _noting_open(path, flags, *more, **options):
    if flags & os.O_ACCMODE == os.O_RDONLY:
        _opened.append(str(path))
    return _open(path, flags, *more, **options)


def _start_or_end_noting(*_):
    if os.open is _open:
        os.open = _noting_open
    else:
        os.open = _open
        Path(os.environ["BENCH_READS"]).write_text("\n".join([*_opened, "end"]))
        _opened.clear()


History.add = _add_half_an_hour
signal.signal(signal.SIGUSR1, _start_or_end_noting)
