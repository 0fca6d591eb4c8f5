"""Core-scheduling cookies. Only tasks with the same cookie run on the threads of one core at a time."""

import ctypes
import errno
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future

_PR_SCHED_CORE = 62
_GET, _CREATE, _SHARE_TO, _SHARE_FROM = range(4)
_THREAD, _THREAD_GROUP = range(2)

Prctl = Callable[[int, int, int], int]
"""Takes operation, pid and scope. Returns the cookie of a GET, and raises OSError."""

Failures = dict[int, OSError]


def kernel_prctl() -> Prctl:
    function = ctypes.CDLL(None, use_errno=True).prctl
    function.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]

    def prctl(operation: int, pid: int, scope: int) -> int:
        cookie = ctypes.c_uint64()
        address = ctypes.addressof(cookie) if operation == _GET else 0
        if function(_PR_SCHED_CORE, operation, pid, scope, address):
            code = ctypes.get_errno()
            raise OSError(code, os.strerror(code))
        return cookie.value

    return prctl


class CoreSched:
    """A pid of 0 is the calling thread. A pid that has ended raises ProcessLookupError."""

    def __init__(self, prctl: Prctl) -> None:
        self._prctl = prctl

    def probe(self) -> int:
        """Return 0 if cookies work here, and otherwise the errno: EINVAL if not built in, ENODEV with no SMT."""
        try:
            self.get(0)
        except OSError as error:
            return error.errno or errno.EINVAL
        return 0

    def get(self, pid: int) -> int:
        return self._prctl(_GET, pid, _THREAD)

    def create(self, pid: int) -> int:
        """Give a process a new cookie, and return it."""
        self._prctl(_CREATE, pid, _THREAD_GROUP)
        return self.get(pid)

    def share_to(self, pid: int) -> None:
        """Give a process the calling thread's cookie."""
        self._prctl(_SHARE_TO, pid, _THREAD_GROUP)

    def share_from(self, pid: int) -> None:
        """Give the calling thread a process's cookie."""
        self._prctl(_SHARE_FROM, pid, _THREAD)

    def assign(self, holder: int, cookie: int, pids: Iterable[int]) -> Failures:
        """Give processes the cookie of `holder`. Raise OSError, and change nothing, if it no longer has it."""

        def work() -> Failures:
            self.share_from(holder)
            if self.get(0) != cookie:
                raise ProcessLookupError(errno.ESRCH, f"process {holder} no longer has the cookie")
            return self._share_to_each(pids)

        return _in_throwaway_thread(work)

    def clear(self, pids: Iterable[int]) -> Failures:
        if self.get(0):  # Somebody has given the agent a cookie. The node's first process has none.
            return self.assign(1, 0, pids)
        return self._share_to_each(pids)

    def _share_to_each(self, pids: Iterable[int]) -> Failures:
        failures: Failures = {}
        for pid in pids:
            try:
                self.share_to(pid)
            except ProcessLookupError:
                continue
            except OSError as error:
                failures[pid] = error
        return failures


def _in_throwaway_thread(work: Callable[[], Failures]) -> Failures:
    """A thread keeps the cookie that it took, so no thread of a pool may do this."""
    outcome: Future[Failures] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, name="cookie", daemon=True)
    thread.start()
    thread.join()
    return outcome.result()
