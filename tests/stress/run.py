"""Many users launch on eight simulated cards at once, while signals hit them. Needs root."""
import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(TESTS), str(TESTS / "support")]

from harness import BUILD, Simulator  # noqa: E402
from stress import verdict  # noqa: E402
from stress.hung_home import hung, keep_mounts_private  # noqa: E402
from stress.launches import CARDS, HOMELESS, KINDS, USERS, Launch, belongs_to  # noqa: E402

MOST_PROBLEMS = 10


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launches", type=int, default=20000)
    parser.add_argument("--part", type=int, default=5000,
                        help="launches on one fresh machine; each part has the next seed")
    parser.add_argument("--minutes", type=float, default=90, help="begin no part after this long")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", metavar="FOLDER", help="copy a part that has problems there")
    parser.add_argument("--at-once", type=int, default=16)
    parser.add_argument("--only", action="append", default=[], choices=KINDS,
                        help="launch only these kinds, each as often as the others")
    parser.add_argument("--signal-all", action="store_true",
                        help="aim a signal at every launch, and not at a third of them")
    parser.add_argument("--private-folders", action="store_true",
                        help="give each user a state folder of their own, which must fail")
    parser.add_argument("--no-guard", action="store_true", help="which must fail too")
    arguments = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("this needs root, to be nine users")
    if arguments.keep:
        os.makedirs(arguments.keep, exist_ok=True)
    return arguments


def survivors(machine):
    return [int(process.name) for process in Path("/proc").glob("[0-9]*")
            if belongs_to(machine, process.name)]


def launch_all(machine, arguments, seed, count):
    launches, problems = [], []

    def perform(number):
        if len(problems) < MOST_PROBLEMS:
            launch = Launch(machine, seed, number, arguments)
            launch.perform()
            problems.extend(launch.problems)
            launches.append(launch)

    with ThreadPoolExecutor(arguments.at_once) as pool:
        list(pool.map(perform, range(count)))
    return launches, problems


def what_is_left(machine):
    try:
        machine.until(lambda: not survivors(machine))
    except AssertionError:
        yield f"processes were left behind: {survivors(machine)}"
    # As a newcomer, who can sweep nobody's records. A killed launch's reservation must lapse first.
    newcomer = USERS[-1] + 1
    done = machine.gpuset("run", "-n", CARDS, "--wait", "20s", "--", "true", user=newcomer,
                          status=None)
    if done.returncode:
        yield f"a card was left held: {done.stderr}"
    queue = machine.json("queue", user=newcomer)
    yield from verdict.left_parked(queue)
    if queue["leases"] or queue["waiting"]:
        yield f"records were left alive: {queue}"


def start_machine(folder, has_guard):
    """With copies of the programs, since the checkout is often closed to other users."""
    for name in "sim", "lib":
        shutil.copytree(BUILD / name, folder / name, symlinks=True)
    for program in ("gpuset", "gpuset-sim", "tests/stress/stress_job"):
        shutil.copy(BUILD / program, folder)
    for path in folder.rglob("*"):
        path.chmod(0o755)
    folder.chmod(0o1777)
    machine = Simulator(folder, folder, text=f"[gpu 0-{CARDS - 1}]\nmemory = 80G\nutilization = 0")
    machine.configure(f"book_ahead = 1s\nguard = {has_guard}\n")
    (folder / "jobs.log").touch()
    (folder / "jobs.log").chmod(0o666)
    return machine


def judge(machine, launches, seconds, counts):
    def all_of(what):
        return [item for launch in launches for item in getattr(launch, what)]

    runs = verdict.read_runs((machine.folder / "jobs.log").read_text(),
                             {gpu["uuid"]: gpu["label"] for gpu in machine.gpus()})
    calls = "".join(path.read_text()
                    for path in Path(machine.env["GPUSET_SIM"]).glob("contexts/calls-of-*"))
    jobs = [job for user in USERS
            for job in machine.json("jobs", "--since", "1d", user=user)["jobs"]]
    history = {job["id"]: job["state"] for job in jobs}
    dismissed = {job["id"] for job in jobs if "run again" in str(job["moves"])}
    usage = {by: machine.json("usage", "--by", by)["usage"] for by in ("user", "gpu", "day")}
    by_name = {launch.name: launch for launch in launches}
    watched = [run for run in runs if run.launch in by_name and not by_name[run.launch].signalled]
    counts.update({"launches": len(launches), "jobs": len(runs), "restores": calls.count("restore"),
                   "loans": sum("lends to" in str(job["moves"]) for job in jobs),
                   "reservations and bookings": len(all_of("reservations")),
                   "results compared": sum(bool(run.steps) for run in runs),
                   "with a hung home": sum(launch.user == HOMELESS for launch in launches),
                   "yielders run again": len(dismissed),
                   "cards closed": len(all_of("closures"))})
    counts.update(launch.signal.name + " for a supervisor" * launch.hits_supervisor
                  for launch in launches if launch.signalled)
    return [*verdict.double_bookings(verdict.stays_of(runs) + all_of("reservations")),
            *verdict.without_room(runs, calls),
            *verdict.wrong_sums(runs),
            *verdict.wrong_counts(runs, all_of("due"), set(all_of("repeatable")), dismissed),
            *verdict.wrong_order(runs, all_of("dependencies")),
            *verdict.wrong_results(runs, history, set(all_of("recorded"))),
            *verdict.wrong_usage(usage, verdict.stays_of(watched), seconds),
            *verdict.trespasses(runs, {name: launch.asked_at for name, launch in by_name.items()},
                                all_of("closures"))]


def stress_part(arguments, seed, count, counts):
    folder = Path(tempfile.mkdtemp(prefix="gpuset-stress.", dir="/tmp"))
    machine = start_machine(folder, not arguments.no_guard)
    home = folder / f".state-{HOMELESS}"
    home.mkdir()
    os.chown(home, HOMELESS, HOMELESS)
    began = time.monotonic()
    try:
        with hung(home):
            launches, problems = launch_all(machine, arguments, seed, count)
        problems += what_is_left(machine)
        problems += judge(machine, launches, time.monotonic() - began, counts)
        if problems and arguments.keep:
            subprocess.run(["cp", "-a", folder, f"{arguments.keep}/{seed}"], check=True)
    finally:
        for pid in survivors(machine):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        machine.close()
        shutil.rmtree(folder, ignore_errors=True)
    print(*problems[:MOST_PROBLEMS], f"seed {seed}: {len(launches)} launches in "
          f"{time.monotonic() - began:.0f} s, {len(problems)} problems", sep="\n", flush=True)
    return len(problems)


def main():
    arguments = parse_arguments()
    keep_mounts_private()
    counts, problems, deadline = Counter(), 0, time.monotonic() + 60 * arguments.minutes
    for seed, done in enumerate(range(0, arguments.launches, arguments.part), arguments.seed):
        if time.monotonic() < deadline:
            problems += stress_part(arguments, seed, min(arguments.part, arguments.launches - done),
                                    counts)
    print(", ".join(f"{count} {what}" for what, count in counts.items()), f"{problems} problems",
          sep="\n")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
