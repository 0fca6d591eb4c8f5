"""One core-scheduling cookie for each group, on every process of its pods."""

import os
import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

import prometheus_client

from cotenant.linux.cgroups import Cgroups
from cotenant.linux.core_sched import CoreSched, Failures
from cotenant.linux.journal import Journal

COOKIE_ASSIGNMENTS = prometheus_client.Counter(
    "cotenant_agent_core_sched_assignments", "Processes whose cookie the agent set or cleared.", ["result"]
)

_CLEARING_PASSES = 5  # A child that is forked during one pass is found by the next.


class Cookies:
    """Pods go by their cgroups. A cookie lives only in its tasks, so none is trusted without asking the kernel.

    One thread rescans, and another may call `join` meanwhile.
    """

    def __init__(self, core_sched: CoreSched, cgroups: Cgroups, journal: Journal) -> None:
        self.problem: str | None = None
        self._core_sched = core_sched
        self._cgroups = cgroups
        self._journal = journal
        self._mutex = threading.Lock()
        self._cookies: dict[str, int] = {}
        self._pids: dict[str, list[int]] = {}

    def cookie_of(self, pod: str, group: str) -> int | None:
        return self._cookies.get(group) if self._pids.get(pod) else None

    def held(self, pod: str) -> set[int]:
        return set(self._read(pod).values())

    def adopt(self) -> None:
        """Learn the last agent's cookies, and change none. New containers then join those."""
        with self._journal.view() as record:
            groups = _members(record.cookies)
        for group, pods in groups.items():
            found = {pod: self._read(pod) for pod in pods}
            held = (cookie for cookies in found.values() for cookie in cookies.values())
            with self._mutex:
                self._pids |= {pod: list(cookies) for pod, cookies in found.items()}
                if cookie := _commonest(held, set(self._cookies.values())):
                    self._cookies[group] = cookie

    def join(self, pod: str, group: str) -> None:
        with self._journal.edit() as record:
            record.cookies[pod] = group
        self._settle(group, {pod: self._read(pod)})

    def rescan(self, groups: Mapping[str, str], *, may_clear: Collection[str]) -> None:
        """Bring the pods of `groups` to their group's cookie, and clear it in the others of `may_clear`."""
        self.problem = None
        cleared = [pod for pod in may_clear if pod not in groups and self._clear(pod)]
        if cleared or not groups.items() <= self._journal.record.cookies.items():
            with self._journal.edit() as record:
                record.cookies.update(groups)
                for pod in cleared:
                    record.cookies.pop(pod, None)
        with self._mutex, self._journal.view() as record:
            in_use = set(record.cookies.values())
            self._cookies = {group: cookie for group, cookie in self._cookies.items() if group in in_use}
            self._pids = {pod: pids for pod, pids in self._pids.items() if pod in record.cookies}
        for group, pods in _members(groups).items():
            self._settle(group, {pod: self._read(pod) for pod in pods})

    def strays(self, groups: Mapping[str, str]) -> Iterator[tuple[str, set[int]]]:
        """Without changing anything, yield each pod that a rescan would change, with the cookies that it has."""
        taken: set[int] = set()
        for pods in _members(groups).values():
            found = {pod: self._read(pod) for pod in pods}
            cookie = _commonest((each for cookies in found.values() for each in cookies.values()), taken)
            taken.add(cookie)
            for pod, cookies in found.items():
                if cookies and (not cookie or set(cookies.values()) != {cookie}):
                    yield pod, set(cookies.values())

    def _read(self, pod: str) -> dict[int, int]:
        pids = self._cgroups.processes(pod)
        if 0 in pids:  # Which prctl would take for the agent itself.
            self.problem = "The agent cannot see the node's processes; its pod needs hostPID."
            return {}
        if os.getpid() in pids:  # Clearing needs an agent without a cookie.
            return {}
        cookies = {}
        for pid in pids:
            try:
                cookies[pid] = self._core_sched.get(pid)
            except ProcessLookupError:
                continue
            except OSError as error:
                self._count([pid], {pid: error})
        return cookies

    def _settle(self, group: str, pods: Mapping[str, Mapping[int, int]]) -> None:
        found = {pid: cookie for cookies in pods.values() for pid, cookie in cookies.items()}
        with self._mutex:
            self._pids |= {pod: list(cookies) for pod, cookies in pods.items()}
            if not found or (set(found.values()) == {self._cookies.get(group)}):
                return
            if not self._spread(group, found):
                # The group's cookie has died, or the agent is new. Keeping what most members have moves the fewest.
                taken = {cookie for other, cookie in self._cookies.items() if other != group}
                cookie = _commonest(found.values(), taken) or self._create(found)
                self._cookies.pop(group, None)
                if cookie:
                    self._cookies[group] = cookie
                    self._spread(group, found)

    def _spread(self, group: str, found: Mapping[int, int]) -> bool:
        """Copy the group's cookie from a member that still has it. Return False if none does."""
        cookie = self._cookies.get(group)
        if cookie is None:
            return False
        with self._journal.view() as record:
            members = [pod for pod, each in record.cookies.items() if each == group]
        strays = [pid for pid, each in found.items() if each != cookie]
        for holder in (pid for pod in members for pid in self._pids.get(pod, ())):
            try:
                if self._core_sched.get(holder) == cookie:
                    if strays:
                        self._count(strays, self._core_sched.assign(holder, cookie, strays))
                    return True
            except ProcessLookupError:
                continue
            except OSError as error:
                self._count([holder], {holder: error})
        return False

    def _create(self, pids: Iterable[int]) -> int:
        for pid in pids:
            try:
                return self._core_sched.create(pid)
            except ProcessLookupError:
                continue
            except OSError as error:
                self._count([pid], {pid: error})
        return 0

    def _clear(self, pod: str) -> bool:
        for _ in range(_CLEARING_PASSES):
            earlier, self.problem = self.problem, None
            marked = [pid for pid, cookie in self._read(pod).items() if cookie]
            if marked:
                self._count(marked, self._core_sched.clear(marked))
            if self.problem:
                return False
            self.problem = earlier
            if not marked:
                return True
        return False

    def _count(self, pids: Collection[int], failures: Failures) -> None:
        COOKIE_ASSIGNMENTS.labels("succeeded").inc(len(pids) - len(failures))
        for error in failures.values():
            COOKIE_ASSIGNMENTS.labels("failed").inc()
            self.problem = f"prctl fails for some process: {error.strerror}; the agent needs CAP_SYS_PTRACE."


def _members(groups: Mapping[str, str]) -> dict[str, list[str]]:
    members = defaultdict(list)
    for pod, group in groups.items():
        members[group].append(pod)
    return members


def _commonest(cookies: Iterable[int], taken: Collection[int]) -> int:
    counts = Counter(cookie for cookie in cookies if cookie and cookie not in taken)
    return max(counts, key=counts.__getitem__, default=0)
