"""Many users launch on eight simulated cards at once, while signals hit them. Needs root."""
import argparse
import contextlib
import os
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(TESTS), str(TESTS / "support")]

from harness import BUILD, Simulator  # noqa: E402
from stress.launches import CARDS, USERS, Launch  # noqa: E402
from stress.verdict import double_bookings, read_stays  # noqa: E402

MOST_PROBLEMS = 10
OTHER_RELEASE = "other-release"


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launches", type=int, default=20000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--at-once", type=int, default=16)
    parser.add_argument("--private-folders", action="store_true",
                        help="give each user a state folder of their own, which must fail")
    parser.add_argument("--mixed-with", metavar="PROGRAM",
                        help="another release's gpuset, which makes half of the launches")
    arguments = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("this needs root, to be eight users")
    return arguments


def survivors(machine):
    """The processes of the launches: only they work in the machine's folder."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink() == machine.folder:
                found.append(int(process.name))
    return found


def launch_all(machine, arguments):
    launches, problems = [], []

    def perform(number):
        if len(problems) < MOST_PROBLEMS:
            launch = Launch(machine, arguments.seed, number, arguments.private_folders)
            if arguments.mixed_with and number % 2:
                launch.use_release_in(machine.folder / OTHER_RELEASE)
            launch.perform()
            problems.extend(launch.problems)
            launches.append(launch)

    with ThreadPoolExecutor(arguments.at_once) as pool:
        list(pool.map(perform, range(arguments.launches)))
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
    if queue["leases"] or queue["waiting"]:
        yield f"records were left alive: {queue}"


def start_machine(folder, other_release):
    """With copies of the programs, since the checkout is often closed to other users."""
    shutil.copytree(BUILD / "sim", folder / "sim", symlinks=True)
    for program in ("gpuset", "gpuset-sim", "tests/stress/stress_job"):
        shutil.copy(BUILD / program, folder)
    if other_release:
        (folder / OTHER_RELEASE).mkdir()
        shutil.copy(other_release, folder / OTHER_RELEASE / "gpuset")
    for path in folder.rglob("*"):
        path.chmod(0o755)
    folder.chmod(0o1777)
    return Simulator(folder, folder, text=f"[gpu 0-{CARDS - 1}]\nmemory = 80G")


def stress(machine, arguments):
    log = machine.folder / "jobs.log"
    log.touch()
    log.chmod(0o666)
    began = time.monotonic()
    launches, problems = launch_all(machine, arguments)
    problems += what_is_left(machine)
    stays = read_stays(log.read_text())
    reservations = [stay for launch in launches for stay in launch.reservations]
    problems += double_bookings(stays + reservations)
    signals = Counter(launch.signal.name for launch in launches if launch.signalled)
    print(f"seed {arguments.seed}: {len(launches)} launches in {time.monotonic() - began:.0f} s; "
          f"{len(stays)} jobs and {len(reservations)} reservations checked; "
          + ", ".join(f"{count} {name}" for name, count in sorted(signals.items())))
    if arguments.mixed_with:
        others = sum(launch.by_other_release for launch in launches)
        print(f"of these, {others} by the other release")
    return problems


def main():
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="gpuset-stress.", dir="/tmp") as name:
        machine = start_machine(Path(name), arguments.mixed_with)
        try:
            problems = stress(machine, arguments)
        finally:
            for pid in survivors(machine):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            machine.close()
    print(*problems[:MOST_PROBLEMS], f"{len(problems)} problems", sep="\n")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
