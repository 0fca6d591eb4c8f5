"""What `cotenant fleet` costs on a large member, beside a Go peer on client-go's shared informers.

Linux only. At full size it needs 18 GiB of memory and 5 GB of disk.
"""

import argparse
import asyncio
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from statistics import median

import msgspec

from bench import contenders, objects, programs
from bench.contenders import PEER_MODES
from bench.costs import cpu_seconds, peak_rss_mib, rss_mib
from bench.fixture import Loaded, Templates, make_templates, start_loaded
from bench.fleet_chart import write_chart
from bench.replay import NOVEL, Replay
from bench.report import RESULTS, Goal, progress, report, save
from cotenant.api.models import membercluster
from cotenant.fleet.records import NODE_DECODER, POD_DECODER
from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
from cotenant.kube.resources import CRDS
from cotenant.policy.members.status import HEALTHY, Figures, next_status
from cotenant.policy.members.summary import Record, Totals
from cotenant.sandbox.children import Children
from cotenant.sandbox.control_plane import ControlPlane

GOALS = {
    "fleet_pods": Goal(at_least=100_000),
    "fleet_rss_ratio": Goal(at_most=0.1),
    "fleet_sync_cpu_ratio": Goal(at_most=0.7),
    "fleet_drain_ratio": Goal(at_most=1.7),
    "fleet_event_cpu_ratio": Goal(at_most=0.5),
    "fleet_summary_ratio": Goal(at_most=0.04),
    "fleet_growth": Goal(at_most=11),
    "fleet_million_rss_mib": Goal(at_most=500),
    "fleet_churn_rss_ratio": Goal(at_most=1.2),
}
PARTS = ("sync", "million", "growth", "events")
NAMES = 10  # The member is joined under so many names for `fleet_million_rss_mib`.
CHURN_EVENTS_PER_POD = 10
TRICKLE_EVENTS, TRICKLE_GAP_SECONDS = 300, 1 / 30
IDLE_SECONDS = 30  # With three probes and watches of each member, and one renewal of its status.
RECOUNTS, SUMMARIES, PUBLICATIONS = 10, 1000, 5


class Benchmark:
    """Each figure is the median of its samples. They are saved after each part."""

    def __init__(self, hub: ControlPlane, pods: int, runs: int) -> None:
        self.figures: dict[str, float] = {"fleet_pods": pods}
        self._hub, self._pods, self._runs = hub, pods, runs
        self._samples: dict[str, list[float]] = defaultdict(list)

    def run(self, parts: list[str]) -> None:
        templates = asyncio.run(self._prepare_hub())
        if {"sync", "million"} & {*parts}:
            with self._member(self._pods) as member:
                if "sync" in parts:
                    asyncio.run(self._sync(member))
                if "million" in parts:
                    asyncio.run(self._million(member))
        if "growth" in parts:
            with self._member(self._pods // 10) as member:
                asyncio.run(self._growth(member))
        if "events" in parts:
            asyncio.run(self._events(templates))

    async def _prepare_hub(self) -> Templates:
        async with Client(load_connection(self._hub.kubeconfig)) as client:
            await client.apply(CRDS, membercluster.crd())
        return await make_templates(self._hub, [*objects.VARIANTS, NOVEL])

    @contextmanager
    def _member(self, pods: int) -> Iterator[ControlPlane]:
        progress(f"Starting a member with {pods} pods")
        with tempfile.TemporaryDirectory(dir=programs.CACHE) as directory, Children() as children:
            member = start_loaded(Path(directory), children, pods)
            progress(f"Its Nodes and Pods are {contenders.drain(member)['bytes'] >> 20} MiB")  # Warms it up.
            yield member

    async def _sync(self, member: ControlPlane) -> None:
        loaded = Loaded.of(self._pods)
        for _ in range(self._runs):
            async with contenders.fleet(self._hub, member.kubeconfig.read_text(), loaded) as fleet:
                self._note(sync_cpu_seconds=cpu_seconds(fleet.pid), rss_mib=peak_rss_mib(fleet.pid))
            self._note(drain_cpu_seconds=contenders.drain(member)["cpu"])
            for mode in PEER_MODES:
                async with contenders.peer(member.kubeconfig, loaded, mode) as peer:
                    synced = cpu_seconds(peer.pid)
                    self._note(mode, sync_cpu_seconds=synced, rss_mib=peak_rss_mib(peer.pid))
                    await peer.ask(f"recount {RECOUNTS}\n", loaded)
                    self._note(mode, summary_ms=(cpu_seconds(peer.pid) - synced) / RECOUNTS * 1e3)
                    await peer.ask("collect 1\n", loaded)
                    self._note(mode, collected_rss_mib=rss_mib(peer.pid))
        self._keep(
            rss_ratio=self._over_peer("rss_mib"),
            collected_rss_ratio=self._over_peer("rss_mib", "collected_rss_mib"),
            sync_cpu_ratio=self._over_peer("sync_cpu_seconds"),
            drain_ratio=self._median("sync_cpu_seconds") / self._median("drain_cpu_seconds"),
        )

    async def _million(self, member: ControlPlane) -> None:
        kubeconfig, loaded = member.kubeconfig.read_text(), Loaded.of(self._pods)
        async with contenders.fleet(self._hub, kubeconfig, loaded, names=NAMES) as fleet:
            synced = cpu_seconds(fleet.pid)
            await asyncio.sleep(IDLE_SECONDS)
            self._note(
                million_rss_mib=peak_rss_mib(fleet.pid),
                million_cpu_seconds=synced,
                idle_member_millicores=(cpu_seconds(fleet.pid) - synced) / IDLE_SECONDS / NAMES * 1e3,
            )
        self._keep()

    async def _growth(self, member: ControlPlane) -> None:
        kubeconfig, loaded = member.kubeconfig.read_text(), Loaded.of(self._pods // 10)
        for _ in range(self._runs):
            async with contenders.fleet(self._hub, kubeconfig, loaded) as fleet:
                self._note(tenth_cpu_seconds=cpu_seconds(fleet.pid), tenth_rss_mib=peak_rss_mib(fleet.pid))
        self._keep(growth=self._median("sync_cpu_seconds") / self._median("tenth_cpu_seconds"))

    async def _events(self, templates: Templates) -> None:
        progress("Syncing from the replay")
        replays = {mode: Replay(templates, self._pods) for mode in ("", *PEER_MODES)}
        async with AsyncExitStack() as stack:
            clients = {}
            for mode in PEER_MODES:
                path = self._hub.directory / f"{mode}.kubeconfig"
                path.write_text(await stack.enter_async_context(replays[mode].serving(self._hub)))
                peer = contenders.peer(path, replays[mode].expected(), mode)
                clients[mode] = await stack.enter_async_context(peer)
            ours = replays[""]
            kubeconfig = await stack.enter_async_context(ours.serving(self._hub))
            fleet = await stack.enter_async_context(contenders.fleet(self._hub, kubeconfig, ours.expected()))
            clients[""], synced_mib = fleet, rss_mib(fleet.pid)
            for _ in range(self._runs):
                for mode, client in clients.items():
                    await self._burst(mode, client, replays[mode])
            self._keep(event_cpu_ratio=self._over_peer("event_cpu_us"))
            for mode, client in clients.items():
                await self._trickle(mode, client, replays[mode])

            for _ in range(PUBLICATIONS):
                before = cpu_seconds(fleet.pid)
                await ours.play(ours.burst(0))
                await fleet.follow(ours.expected())
                self._note(publish_cpu_ms=(cpu_seconds(fleet.pid) - before) * 1e3)

            progress(f"Replaying {self._pods * CHURN_EVENTS_PER_POD} events")
            await ours.play(ours.churn(self._pods * CHURN_EVENTS_PER_POD))
            await fleet.follow(ours.expected())
            self._note(churn_rss_mib=rss_mib(fleet.pid))
            self._keep(churn_rss_ratio=self._median("churn_rss_mib") / synced_mib)
        totals, pods = _totals_of(Replay(templates, self._pods))
        for _ in range(self._runs):
            self._note(summary_ms=_summary_seconds(totals, pods) * 1e3)
        compared = "fleet_peer_list_summary_ms" in self._samples
        self._keep(**{"summary_ratio": self._over_peer("summary_ms")} if compared else {})

    async def _burst(self, mode: str, client: contenders.Fleet | contenders.Peer, replay: Replay) -> None:
        events, before = self._pods // 2, cpu_seconds(client.pid)
        await replay.play(replay.burst(events))
        await client.follow(replay.expected(), replay.events)
        self._note(mode, event_cpu_us=(cpu_seconds(client.pid) - before) / events * 1e6)

    async def _trickle(self, mode: str, client: contenders.Fleet | contenders.Peer, replay: Replay) -> None:
        before = cpu_seconds(client.pid)
        for event in replay.burst(TRICKLE_EVENTS):
            await replay.play([event])
            await asyncio.sleep(TRICKLE_GAP_SECONDS)
        self._note(mode, trickle_cpu_us=(cpu_seconds(client.pid) - before) / TRICKLE_EVENTS * 1e6)
        await client.follow(replay.expected(), replay.events)

    def _note(self, peer_mode: str = "", **samples: float) -> None:
        for name, value in samples.items():
            full_name = f"fleet_peer_{peer_mode}_{name}" if peer_mode else f"fleet_{name}"
            self._samples[full_name].append(value)
            progress(f"{full_name} {value:.4g}")

    def _median(self, name: str) -> float:
        return median(self._samples[f"fleet_{name}"])

    def _over_peer(self, name: str, peers_name: str = "") -> float:
        return self._median(name) / min(
            self._median(f"peer_{mode}_{peers_name or name}") for mode in PEER_MODES
        )

    def _keep(self, **ratios: float) -> None:
        self.figures |= {name: median(samples) for name, samples in self._samples.items()}
        self.figures |= {f"fleet_{name}": value for name, value in ratios.items()}
        save(self.figures)


def _totals_of(replay: Replay) -> tuple[Totals, list[Record]]:
    totals, records = Totals(), {"Node": [], "Pod": []}
    for kind, decoder in (("Node", NODE_DECODER), ("Pod", POD_DECODER)):
        for _, key, _, body in decoder.page().feed(replay.list_body(kind)):
            records[kind].append(decoder.record(body))
            totals.change(key, None, records[kind][-1])
    if not replay.expected().matches(totals.summary().figures):
        raise SystemExit("The totals are not the loader's.")
    return totals, records["Pod"]


def _summary_seconds(totals: Totals, pods: list[Record]) -> float:
    """Time what takes the place of the peer's recount: from the running sums to a status in JSON."""
    status, before = {}, time.process_time()
    for _ in range(SUMMARIES):
        figures = Figures(totals.summary(lambda: pods), "", time.time())
        status = next_status(
            status, health=HEALTHY, has_held=True, figures=figures, generation=1, now=time.time()
        )
        msgspec.json.encode(status)
    return (time.process_time() - before) / SUMMARIES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=100_000, help="pods in the member (default: %(default)s)")
    parser.add_argument(
        "--runs", type=int, default=3, help="take the median of so many (default: %(default)s)"
    )
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS, help="run only these parts")
    arguments = parser.parse_args()
    if not 1000 <= arguments.pods <= 150_000 or arguments.runs < 1:
        parser.error("--pods must be from 1000 to 150000, and --runs at least 1")
    if "growth" in arguments.only and "sync" not in arguments.only:
        parser.error("growth compares with sync: name both")
    programs.peer()
    progress(f"The peer: {programs.versions()}")
    with tempfile.TemporaryDirectory() as directory, Children() as children:
        hub = ControlPlane(Path(directory), children)
        hub.start()
        hub.wait_ready()
        benchmark = Benchmark(hub, arguments.pods, arguments.runs)
        benchmark.run(arguments.only)
    report(benchmark.figures, GOALS)
    if {"sync", "events"} <= {*arguments.only}:
        write_chart(benchmark.figures, RESULTS.with_name("bench-fleet.svg"))


if __name__ == "__main__":
    main()
