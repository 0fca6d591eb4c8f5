"""Pods that come, change and go without a pause, and a record of all that the hub said meanwhile."""

import contextlib
import json
import math
import random
import threading
import time
from collections import defaultdict
from datetime import datetime
from itertools import count

import requests

from cotenant.api.conditions import find_condition
from cotenant.api.quantity import parse_amounts
from tests.fleet.members import add_pod, status_of, wait_for_recount
from tests.support import objects
from tests.support.cluster import Cluster, Refused
from tests.support.waiting import eventually

TICK, CLOCKS = "example.com/tick", "example.com/clocks"
SLACK_SECONDS = 15  # For an event to get through a busy machine.


def tick_of(status):
    """Return the number of the newest clock pod in the figures. There is that one, and maybe the one before."""
    sums = parse_amounts(status["resourceSummary"]["allocating"])
    return math.ceil(sums[TICK] / sums[CLOCKS])


class Churn:
    """Each step also replaces a clock pod, whose request tells which step a summary is from."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.ticked_at = {}
        self._own = Cluster(cluster.plane)
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._random = random.Random(6)
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        for number in range(8):
            add_pod(self.cluster, f"steady-{number}", nodeName="n1")
        self._thread.start()
        eventually(lambda: self.ticked_at)
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def wait_until_followed(self, hub, *names):
        """Wait until these members show a step that is yet to come."""
        wanted = len(self.ticked_at) + 2
        for name in names:
            eventually(lambda name=name: tick_of(status_of(hub, name)) >= wanted)

    def wait_for_recount(self, hub, *names):
        self.wait_until_followed(hub, *names)
        with self._lock:
            for name in names:
                wait_for_recount(hub, name, self.cluster)

    def _run(self):
        for tick in count(1):
            if self._stop.wait(0.25):
                return
            with self._lock:
                clock = objects.pod(f"clock-{tick}", resources={"limits": {TICK: str(tick), CLOCKS: "1"}})
                self._insist(self._own.create, clock)
                self.ticked_at[tick] = time.time()
                self._insist(self._own.delete, "Pod", f"clock-{tick - 1}")
                self._insist(self._change, f"pod-{self._random.randrange(6)}")

    def _change(self, name):
        if not self._own.find("Pod", name):
            add_pod(self._own, name, f"{self._random.randint(1, 4000)}m", nodeName="n1")
        elif phase := self._random.choice(["Running", "Succeeded", None, None]):
            self._own.patch("Pod", name, {"status": {"phase": phase}}, subresource="status")
        else:
            self._own.delete("Pod", name)

    def _insist(self, call, *arguments):
        """The API server may be restarting, and a call that got no answer may have been carried out."""
        while not self._stop.is_set():
            try:
                return call(*arguments)
            except (Refused, requests.RequestException) as error:
                if getattr(error, "code", 0) in (404, 409, 422):
                    break
                time.sleep(0.2)
        return None


class History:
    """Every status that the hub has held, by member."""

    def __init__(self, hub):
        self.statuses = defaultdict(list)
        directory = hub.plane.directory
        self._session = requests.Session()
        self._session.trust_env = False
        self._response = self._session.get(
            hub.url + hub.path("MemberCluster"),
            params={"watch": "true", "resourceVersion": 0, "timeoutSeconds": 900},
            verify=str(directory / "ca.crt"),
            cert=(str(directory / "admin.crt"), str(directory / "admin.key")),
            stream=True,
        )
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._response.raw.shutdown()
        self._thread.join()
        self._session.close()

    def _run(self):
        with contextlib.suppress(requests.RequestException):
            for line in self._response.iter_lines(chunk_size=None):
                if line and "status" in (cluster := json.loads(line)["object"]):
                    self.statuses[cluster["metadata"]["name"]].append(cluster["status"])

    def wait_for_stale(self, name, cause):
        def check():
            marks = [find_condition(status, "Stale") or {} for status in list(self.statuses[name])]
            told = {mark["message"] for mark in marks if mark.get("status") == "True"}
            assert any(cause in message for message in told), f"{name}: no {cause!r} in {told}"
            return True

        eventually(check, timeout=90)

    def check(self, churn, *names):
        """No summary went backwards, lost its steady pods, or claimed to be newer than it was."""
        assert self._thread.is_alive()
        for name in names:
            statuses = list(self.statuses[name])
            first = next(number for number, status in enumerate(statuses) if "podSummary" in status)
            ticks = [tick_of(status) for status in statuses[first:]]
            assert ticks == sorted(ticks), name
            for status, tick in zip(statuses[first:], ticks, strict=True):
                assert status["podSummary"]["total"] > 8, name
                outdated_at = churn.ticked_at.get(tick + 1, math.inf)
                observed_at = datetime.fromisoformat(status["observedTime"]).timestamp()
                assert observed_at <= outdated_at + SLACK_SECONDS, name
