"""A history of a million jobs, written as docs/formats.md describes it, and the commands on it."""
import json
import os
import socket
import subprocess
import time
from pathlib import Path

import bed
from timing import medians

JOBS, DAYS, CARDS = 1000000, 29, 8
DAY = 86400000


def name_hash(name: str) -> int:
    value = 0xcbf29ce484222325
    for byte in name.encode():
        value = (value ^ byte) * 0x100000001b3 % 2 ** 64
    return value % 2 ** 32


def write_day(history: Path, use: Path, began: int, numbers: range) -> None:
    day = time.strftime("%Y-%m-%d", time.gmtime(began / 1000))
    with (history / f"{day}.jsonl").open("w") as entries, \
            (history / f"{day}.index").open("w") as index, (use / f"{day}.use").open("w") as held:
        offset = 0
        for number in numbers:
            start = began + (number - numbers.start) * (DAY - 20000) // len(numbers)
            end, job, name = start + 15000, f"{number + 1}-history", f"run{number}"
            line = json.dumps({
                "schema": 1, "state": "passed", "status": 0, "id": job, "name": name,
                "command": f"python train.py --seed {number}", "folder": "/home/alice/project",
                "gpus": str(number % CARDS), "submitted": start, "started": start, "ended": end})
            index.write(f"{job:24}01 {start:011x} {end:011x} {offset:010x} {name_hash(name):08x} "
                        f"{0:08x}\n")
            offset += entries.write(line + "\n")
            held.write(f"{start} {end} {number % CARDS} 100 9000 4000\n")


def long_history(results: bed.Results) -> None:
    with bed.simulated(CARDS) as env:
        history = Path(env["XDG_STATE_HOME"], "gpuset", socket.gethostname().split(".")[0])
        use = Path(env["GPUSET_STATE_DIR"], f".user.{os.getuid()}")
        history.mkdir(parents=True)
        use.mkdir()
        today = int(time.time()) * 1000 // DAY
        for day in range(DAYS):
            write_day(history, use, (today - DAYS + day) * DAY,
                      range(JOBS * day // DAYS, JOBS * (day + 1) // DAYS))
        times = medians({"jobs": ["gpuset", "jobs"],
                         "jobs --failed": ["gpuset", "jobs", "--failed"],
                         "wait for the oldest ID": ["gpuset", "wait", "1-history"],
                         "wait for the oldest name": ["gpuset", "wait", "run0"],
                         "usage": ["gpuset", "usage"]}, env, 7)
        for work, spent in times.items():
            results.add(f"{work}, {JOBS:,} jobs in a month", spent, "ms",
                        most=2000 if work == "usage" else 100)
        held = bed.ask(env, "usage")["usage"][0]["held"]
        if held != JOBS * 15:
            raise RuntimeError(f"usage counted {held} s, and not every job's 15")
        peak = subprocess.check_output(["peak_memory", "gpuset", "usage"], env=env).split()[-1]
        results.add("  its memory", int(peak) / 1024, "MiB", most=100)
