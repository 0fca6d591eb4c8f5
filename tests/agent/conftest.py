import asyncio
import contextlib
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from cotenant.agent.hooks import Hooks
from cotenant.agent.host import Host
from cotenant.agent.memory_policies import MemoryPolicies
from cotenant.agent.readback import Readback
from cotenant.agent.restore import restore
from cotenant.agent.rounds import Rounds
from cotenant.agent.state import State
from cotenant.api.explanation import Question
from cotenant.linux.core_sched import CoreSched
from cotenant.linux.journal import Journal
from cotenant.nri.plugin import Plugin
from cotenant.policy.node.facts import NodeFacts, api_pod
from cotenant.policy.node.plan import Choices
from cotenant.policy.node.status import features
from tests.agent.cookie_kernel import CookieKernel
from tests.support.fixture_node import FixtureNode
from tests.support.waiting import eventually


class Rig:
    """The agent's rounds on a fixture node, with no process, no API server and a clock that the test moves."""

    def __init__(self, host, choices):
        self.host, self.kernel, self.now = host, CookieKernel(), 0.0
        self.writes = []
        self.journal = None
        self._choices = choices
        self._pods = {}
        self._spec = {}
        self.restart()

    def restart(self):
        if self.journal:
            self.journal.close()
        self.agent_host = Host(self.host.root, CoreSched(self.kernel))
        self.cgroups = self.agent_host.find_cgroups()
        write = self.cgroups.write
        self.cgroups.write = lambda *what: self.writes.append(what) or write(*what)
        self.journal = Journal(self.agent_host.journal_folder, "first-boot")
        self.policies = MemoryPolicies(self.agent_host, self.cgroups, None)
        self.rounds = Rounds(self.agent_host, self.cgroups, self.journal, self.policies)
        self.state = State(
            self.cgroups.layout, self.journal, self.policies, self._choices, observe_only=False
        )
        self.state.complete, self.state.nri_problem = True, None
        self.state.set_node(NodeFacts(allocatable_memory=4 << 30))
        self.set_spec(self._spec)
        for name, pod in self._pods.items():
            self.state.inventory.on_pod(name, None, pod)

    @contextlib.contextmanager
    def connected(self):
        """Answer the replayed runtime, as the agent's plugin does."""
        self.host.runtime.stop()
        self.host.runtime.start()
        with ThreadPoolExecutor(1) as worker, contextlib.closing(asyncio.new_event_loop()) as loop:
            hooks = Hooks(
                state=self.state,
                rounds=self.rounds,
                journal=self.journal,
                policies=self.policies,
                worker=worker,
                tell=lambda notice: None,
            )
            task = loop.create_task(Plugin(self.host.runtime.path, hooks).run())
            thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([task])])
            self.state.runtime = None
            thread.start()
            try:
                eventually(lambda: self.state.runtime and self.host.runtime.plugin, interval=0.005)
                yield
            finally:
                loop.call_soon_threadsafe(task.cancel)
                thread.join()
                self.host.runtime.drop_plugin()

    def restore(self):
        self.journal.close()
        self.journal = None
        asyncio.run(restore(self.agent_host))
        self.restart()

    def set_spec(self, spec):
        self._spec = spec
        self.state.set_spec(spec, 1)

    def run(self, pod, **options):
        pod["metadata"]["uid"] = str(uuid.uuid5(uuid.NAMESPACE_DNS, pod["metadata"]["name"]))
        running = self.host.run_pod(pod, **options)
        self.change(pod, running)
        return running

    def change(self, pod, running):
        name = pod["metadata"]["name"]
        old, self._pods[name] = self._pods.get(name), api_pod(pod | {"status": running.status})
        self.state.inventory.on_pod(name, old, self._pods[name])

    def remove(self, running):
        self.host.remove_pod(running)
        self.state.inventory.on_pod(running.sandbox.name, self._pods.pop(running.sandbox.name), None)

    def round(self, seconds=1.0):
        """Return what the round has written, in its order."""
        self.now += seconds
        self.writes.clear()
        self.outcome = self.rounds.run(*self.state.snapshot(), self.now)
        return list(self.writes)

    def explain(self, name):
        [planned] = [each for each in self.outcome.planned if each.pod.facts.name == name]
        question = Question(version=1, pod=f"default/{name}", uid=planned.pod.facts.uid)
        readback = Readback(self.agent_host, self.cgroups, self.journal, self.rounds)
        settings = readback.answer(question, [planned], self.state.context).settings
        return {(each.owner.removeprefix("default/"), each.name): each for each in settings}

    def feature(self, name):
        outcome = self.outcome
        listed = features(
            self.state.context, self.rounds.kernel, outcome.usage, outcome.findings, self.state.link
        )
        return next(((each.state, each.reason) for each in listed if each.name == name), None)


@pytest.fixture
def make_rig():
    rigs = []

    def make(spec, *, allow_cpu_idle=False, **layout):
        rigs.append(Rig(FixtureNode(**layout), Choices(allow_cpu_idle=allow_cpu_idle)))
        rigs[-1].set_spec(spec)
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.journal.close()
        rig.host.__exit__()
