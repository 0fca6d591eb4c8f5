"""Print a benchmark's figures, and merge them into build/bench.json, a flat map of name to number."""

import json
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

RESULTS = Path(__file__).resolve().parents[1] / "build" / "bench.json"


@dataclass(frozen=True)
class Goal:
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self) -> str:
        return f"<= {self.at_most:g}" if self.at_least is None else f">= {self.at_least:g}"

    def is_met(self, value: float) -> bool:
        return (self.at_most is None or value <= self.at_most) and (
            self.at_least is None or value >= self.at_least
        )


def progress(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)


def save(figures: Mapping[str, float], path: Path = RESULTS) -> None:
    """Merge `figures` into the file. A long benchmark calls this after each part, to lose none to a crash."""
    path.parent.mkdir(parents=True, exist_ok=True)
    earlier = json.loads(path.read_text()) if path.exists() else {}
    merged = earlier | {name: _rounded(value) for name, value in figures.items()}
    unfinished = path.with_suffix(".unfinished")
    unfinished.write_text(json.dumps(merged, indent=2, sort_keys=True, allow_nan=False) + "\n")
    unfinished.replace(path)


def report(figures: Mapping[str, float], goals: Mapping[str, Goal], path: Path = RESULTS) -> None:
    """Save `figures`, and print them beside their goals. A missed goal is shown, and is no failure."""
    save(figures, path)
    width = max(map(len, [*figures, *goals, "NAME"]))
    print(f"{'NAME':{width}}  {'VALUE':>10}  GOAL")
    for name, goal in goals.items():
        if name in figures:
            verdict = "met" if goal.is_met(figures[name]) else "MISSED"
            print(f"{name:{width}}  {_rounded(figures[name]):>10}  {goal!s:10} {verdict}")
        else:
            print(f"{name:{width}}  {'-':>10}  {goal!s:10} not measured")
    for name, value in figures.items():
        if name not in goals:
            print(f"{name:{width}}  {_rounded(value):>10}")


def _rounded(value: float) -> float:
    return value if isinstance(value, int) else float(f"{value:.4g}")
