"""A stand-in for prctl(PR_SCHED_CORE), which few kernels have, and which no test may aim at real processes."""

import errno
import itertools
import os
import threading

GET, CREATE, SHARE_TO, SHARE_FROM = range(4)


class CookieKernel:
    def __init__(self):
        self.cookies = {1: 0}
        self.errno = 0
        self.forbidden = set()
        self._new_cookies = itertools.count(1000)
        self._own = threading.local()

    def __call__(self, operation, pid, scope):
        if self.errno:
            _fail(self.errno)
        if (operation in (GET, SHARE_FROM)) != (scope == 0):
            _fail(errno.EINVAL)
        own = getattr(self._own, "cookie", 0)
        if pid == 0:
            assert operation == GET, "the agent must not give itself a cookie"
            return own
        if pid not in self.cookies:
            _fail(errno.ESRCH)
        if pid in self.forbidden:
            _fail(errno.EPERM)
        if operation == SHARE_FROM:
            self._own.cookie = self.cookies[pid]
        elif operation != GET:
            self.cookies[pid] = own if operation == SHARE_TO else next(self._new_cookies)
        return self.cookies[pid] if operation == GET else 0


def _fail(code):
    raise OSError(code, os.strerror(code))
