"""Months of a made-up lab through the real planner, beside simple models of other queues."""
import importlib.util
import os
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Dict, List, Tuple

import bed

# model.py there makes the workloads from the Philly trace, and has the other queues.
FOLDER = Path(os.environ.get("GPUSET_WORKLOADS",
                             Path(__file__).resolve().parents[2] / "shared/workloads"))
SEEDS = range(1, 17)
YIELDERS_GIB = 32
OTHERS = ("in order of arrival", "first that fits", "release 0.1")
# The most idle time in percent, and the most of each mean over that of release 0.1.
TARGETS = {"wide": (2.5, 0.8, 1.1, 1.05), "narrow": (1.3, 0.8, 1.0, 1.05)}


@dataclass
class Figures:
    """Percent, then hours."""
    idle: float
    small: float
    small_95: float
    wide: float
    worst: float
    sweep: float


def load_model() -> Any:
    spec = importlib.util.spec_from_file_location("model", FOLDER / "model.py")
    assert spec and spec.loader
    model = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(model)
    return model


def replay(jobs: List[Any], cards: int, yielders_gib: int = 0) -> float:
    """As the model's play(): gives each job its start and end, and returns the minutes in vain."""
    rows = [f"{j.arrival:.6f},{j.user},{j.gpus},{j.minutes:.6f},{j.sweep}\n" for j in jobs]
    *times, wasted = map(float, subprocess.check_output(
        ["replay", str(cards), str(yielders_gib)], env=bed.base_env(), text=True,
        input="".join(["minute,user,gpus,minutes,sweep\n", *rows])).split())
    for job, start, end in zip(jobs, times[::2], times[1::2]):
        job.start, job.end = start, end
    return wasted


def measure(model: Any, mix: str, play: Callable[[List[Any]], float]) -> Figures:
    wasted, small, wide = 0.0, [], []
    sweeps: Dict[Tuple[int, int], float] = {}
    for seed in SEEDS:
        jobs = model.workload(mix, seed)
        wasted += play(jobs)
        for job in jobs:
            if job.sweep:
                sweeps[seed, job.sweep] = max(sweeps.get((seed, job.sweep), 0),
                                              job.end - job.arrival)
            elif job.gpus == 1:
                small.append(job.start - job.arrival)
            elif job.gpus >= 4:
                wide.append(job.start - job.arrival)
    minutes = (statistics.mean(small), statistics.quantiles(small, n=20)[-1], statistics.mean(wide),
               max(wide), statistics.mean(sweeps.values()))
    return Figures(100 * wasted / (len(SEEDS) * model.CARDS * model.DAYS * 1440),
                   *(figure / 60 for figure in minutes))


def compare_queues(results: bed.Results) -> None:
    if not (FOLDER / "model.py").exists():
        print(f"There are no workloads in {FOLDER} (GPUSET_WORKLOADS); their rows are left out.")
        return
    model = load_model()
    for mix, (idle, small, wide, sweep) in TARGETS.items():
        table = {name: measure(model, mix, lambda jobs: model.play(jobs, *model.POLICIES[name]))
                 for name in OTHERS}
        ours = table["gpuset"] = measure(model, mix, lambda jobs: replay(jobs, model.CARDS))
        table["gpuset, sweeps with --yield"] = measure(
            model, mix, lambda jobs: replay(jobs, model.CARDS, YIELDERS_GIB))
        print(f"| {mix} mix, simulated | idle in vain | one GPU: mean wait | 95% "
              "| 4 or 8 GPUs: mean wait | worst | sweep: mean time |")
        for name, row in table.items():
            hours = (row.small, row.small_95, row.wide, row.worst, row.sweep)
            print(f"| {name} | {row.idle:.1f}% |", " | ".join(f"{h:.1f} h" for h in hours), "|")
        old = table["release 0.1"]
        results.add(f"card time idle in vain, {mix} mix", ours.idle, "%", most=idle)
        results.add("  wait of one-GPU jobs over 0.1's", ours.small / old.small, "x", most=small)
        results.add("  wait of wide jobs over 0.1's", ours.wide / old.wide, "x", most=wide)
        results.add("  a sweep's time over 0.1's", ours.sweep / old.sweep, "x", most=sweep)
        results.add("  worst wait over 0.1's", ours.worst / old.worst, "x")
