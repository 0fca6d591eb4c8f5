"""The clients that the fleet benchmark compares, each in a process of its own."""

import asyncio
import base64
import json
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from bench import programs
from bench.fixture import Loaded
from cotenant.api.conditions import find_condition
from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
from cotenant.kube.resources import MEMBER_CLUSTERS, SECRETS
from cotenant.sandbox.children import LOOPBACK, Child, Children, free_port
from cotenant.sandbox.control_plane import ControlPlane

PEER_MODES = ("list", "stream")
TIMEOUT_SECONDS = 900


def _check(who: str, summary: dict, expected: Loaded) -> None:
    if not expected.matches(summary):
        raise SystemExit(f"The sums of {who} are not the loader's: {summary}")


@dataclass
class Fleet:
    child: Child
    hub: Client

    @property
    def pid(self) -> int:
        return self.child.process.pid

    async def follow(self, expected: Loaded, events: int = 0) -> None:
        """Wait until every member shows as many pods as expected, and check the sums."""
        async with asyncio.timeout(TIMEOUT_SECONDS):
            while True:
                statuses = [cluster.get("status", {}) for cluster in await self.hub.list(MEMBER_CLUSTERS)]
                if all(_current_total(status) == expected.variants.total() for status in statuses):
                    break
                if self.child.process.poll() is not None:
                    raise SystemExit(f"The fleet process has ended:\n{self.child.log_tail()}")
                await asyncio.sleep(0.2)
        for status in statuses:
            _check("the fleet process", status, expected)


def _current_total(status: dict) -> int | None:
    current = (find_condition(status, "Stale") or {}).get("status") == "False"
    return status["podSummary"]["total"] if current else None


@asynccontextmanager
async def fleet(
    hub: ControlPlane, kubeconfig: str, expected: Loaded, *, names: int = 1
) -> AsyncIterator[Fleet]:
    """Run `cotenant fleet` on a member that is joined under `names` names. Yield at the last first summary."""
    members = [f"member-{number}" for number in range(names)]
    async with Client(load_connection(hub.kubeconfig)) as client:
        data = {"kubeconfig": base64.b64encode(kubeconfig.encode()).decode()}
        await client.apply(SECRETS, {"metadata": {"name": "member", "namespace": "default"}, "data": data})
        for name in members:
            spec = {"kubeconfigSecretRef": {"name": "member"}}
            await client.apply(MEMBER_CLUSTERS, {"metadata": {"name": name}, "spec": spec})
        with Children() as children:
            command = [
                *(Path(sys.executable).with_name("cotenant"), "fleet", "--namespace=default"),
                *(f"--kubeconfig={hub.kubeconfig}", f"--health-address={LOOPBACK}:{free_port()}"),
            ]
            running = Fleet(children.start("fleet", command, directory=hub.directory), client)
            await running.follow(expected)
            yield running
            running.child.process.terminate()  # It gives up its Lease, so the next one need not wait.
            await asyncio.to_thread(running.child.process.wait)
        for name in members:
            await client.delete(MEMBER_CLUSTERS, name)


@dataclass
class Peer:
    process: asyncio.subprocess.Process
    mode: str

    @property
    def pid(self) -> int:
        return self.process.pid

    async def follow(self, expected: Loaded, events: int) -> None:
        """Wait until it has seen this many pod events since it started, and check the sums."""
        await self.ask(f"await {events}\n", expected)

    async def ask(self, question: str, expected: Loaded) -> None:
        self.process.stdin.write(question.encode())
        if not (answer := await asyncio.wait_for(self.process.stdout.readline(), TIMEOUT_SECONDS)):
            raise SystemExit("The peer has ended.")
        summary = json.loads(answer)
        _check("the peer", summary, expected)
        if (summary["plainLists"] == 0) != (self.mode == "stream"):
            raise SystemExit(f"The peer made {summary['plainLists']} plain lists in the mode {self.mode}.")


@asynccontextmanager
async def peer(kubeconfig: Path, expected: Loaded, mode: str) -> AsyncIterator[Peer]:
    """Run the Go peer, and yield at its first summary."""
    environment = {"KUBE_FEATURE_WatchListClient": json.dumps(mode == "stream")}
    process = await asyncio.create_subprocess_exec(
        programs.peer(), kubeconfig, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    try:
        running = Peer(process, mode)
        await running.ask("", expected)
        yield running
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


def drain(member: ControlPlane) -> dict[str, float]:
    """Return the `cpu` seconds and the `bytes` of a client that only reads."""
    command = [sys.executable, Path(__file__).with_name("drain.py"), member.url, member.directory]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
