"""Launchers of release 0.1 and of today on one machine. `make test-compat` runs these."""
import itertools
import json
import shutil
import subprocess
import sys

import pytest

from compat import release
from harness import ALICE, BOB, CAROL, DAVE, ROOT
from parking import answers, await_offer, calls, is_unharmed, notebook

pytestmark = pytest.mark.root
both_ways = pytest.mark.parametrize("first, second", [("old", "new"), ("new", "old")])


@pytest.fixture(scope="module")
def releases(programs):
    """releases["old"] and releases["new"] are the harness's options for running that one."""
    assert release.PROGRAM.exists(), "run 'make test-compat', which builds release 0.1"
    folder = programs / "old"
    folder.mkdir(mode=0o755, exist_ok=True)
    shutil.copy(release.PROGRAM, folder)
    return {"old": {"env": {"PATH": f"{folder}:{programs}:/usr/bin:/bin"}}, "new": {}}


def test_the_old_launcher_is_the_one_that_runs(single, releases):
    single.hold(user=DAVE)
    waiter = single.enqueue(**releases["old"])
    assert subprocess.run(["cmp", f"/proc/{waiter.pid}/exe", release.PROGRAM]).returncode == 0


@both_ways
@pytest.mark.parametrize("words", [(), ("--share", "--mem", "60G"), ("--time-limit", "1h")])
def test_each_keeps_off_the_others_lease_and_takes_over(single, releases, first, second, words):
    holder = single.hold(*words, user=ALICE, **releases[first])
    waiter = single.enqueue(*words, user=BOB, **releases[second])
    for reader in releases.values():
        queue = single.json("queue", **reader)
        assert [entry["pid"] for entry in queue["leases"] + queue["waiting"]] == \
            [holder.pid, waiter.pid]
    holder.finish()
    assert waiter.line() == "0"


@both_ways
def test_each_honours_and_releases_the_others_reservation(single, releases, first, second):
    single.gpuset("reserve", "--for", "1h", user=ALICE, **releases[first])
    waiter = single.enqueue(user=BOB, **releases[second])
    single.gpuset("run", "--no-wait", "true", user=ALICE, **releases[second])
    single.gpuset("release", user=ALICE, **releases[second])
    assert waiter.line() == "0"


@both_ways
def test_each_divides_the_others_lease(lab, releases, first, second):
    outer = lab.hold("-g", "2,3", **releases[first])
    inside = {**releases[second].get("env", {}), "CUDA_VISIBLE_DEVICES": "2,3",
              "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
              "GPUSET_LEASE": lab.json("queue")["leases"][0]["id"]}
    assert sorted(lab.hold(env=inside).gpus for _ in range(2)) == ["2", "3"]
    lab.refusal("run", "--no-wait", "true", env=inside, status=75)
    assert outer.finish() == 0


@both_ways
def test_a_mixed_queue_is_served_in_order(single, releases, first, second):
    running = single.hold(user=DAVE)
    launchers = itertools.cycle([releases[first], releases[second]])
    waiters = [single.enqueue(user=user, **next(launchers))
               for user in (ALICE, ALICE, BOB, ALICE, CAROL, ALICE, ALICE, BOB)]
    for job in waiters:
        running.finish()
        assert job.line() == "0"
        running = job


@both_ways
def test_each_yields_to_the_others_wide_waiter(lab, releases, first, second):
    jobs = [lab.hold(user=DAVE) for _ in range(4)]
    wide = lab.enqueue("-n", "4", user=ALICE, **releases[first])
    for job in jobs[1:]:
        job.finish()
    wide.says("free")
    small = lab.enqueue(user=BOB, **releases[second])
    assert "kept for" in small.reason
    jobs[0].finish()
    assert wide.line() == "0,1,2,3"
    wide.finish()
    small.line()


@both_ways
def test_neither_is_held_up_by_the_others_hopeless_waiter(lab, releases, first, second):
    lab.configure("patience = 0.5s")
    lab.hold("-g", "0", user=DAVE)
    lab.enqueue("-n", "4", user=ALICE, **releases[first])
    assert lab.start(user=BOB, **releases[second]).line() in "123"


def test_waiters_that_each_release_ranks_otherwise_do_not_wait_for_each_other(lab, releases):
    """The old rules have the wide one first, by arrival; today's the narrow, by wait per GPU."""
    holder = lab.hold("-n", "4", user=DAVE)
    wide = lab.start("-n", "4", command=["true"], user=ALICE)
    wide.says("waiting for")
    narrow = lab.enqueue(command=["true"], user=BOB, **releases["old"])
    lab.until(lambda: lab.json("queue")["waiting"][0]["pid"] == narrow.pid)
    holder.finish()
    assert (wide.wait(), narrow.wait()) == (0, 0)


def test_the_old_queue_fails_the_histories_that_todays_passes(tmp_path):
    subprocess.run(["cc", "-O1", "-D_GNU_SOURCE", f"-I{release.FOLDER}/src", f"-I{ROOT}/tests/unit",
                    ROOT / "tests/compat/fixtures/old_policy.c",
                    release.FOLDER / "build/libgpuset_core.a", "-lutf8proc",
                    "-o", tmp_path / "old"], check=True)
    found = json.loads(subprocess.check_output([tmp_path / "old"]))
    assert all(found[fault] for fault in ("disagreements", "double_bookings", "late",
                                          "idle_in_vain")), found


def test_nothing_is_double_booked_or_stuck_under_random_signals(releases):
    done = subprocess.run([sys.executable, ROOT / "tests/stress/run.py", "--launches=600",
                           f"--mixed-with={release.PROGRAM}"], capture_output=True, text=True)
    assert done.returncode == 0 and "600 launches" in done.stdout, done.stdout + done.stderr
    assert " 0 by the other release" not in done.stdout and "other release" in done.stdout


def test_a_yielder_steps_aside_for_an_old_waiter_and_comes_back_after_it(single, releases):
    job = notebook(single, "--yield", user=ALICE)
    spare = single.enqueue("--yield", user=CAROL)
    old = single.hold(command=("gpuset-sim-job", "--wait", "--mem", "78G"), user=BOB,
                      **releases["old"])
    second = single.enqueue(user=BOB, **releases["old"])
    single.until(lambda: job.id in [waiter["id"] for waiter in single.json("queue")["waiting"]])
    old.finish()
    second.line()
    assert calls(single, job) == ["lock", "checkpoint"] and not spare.has_output()
    second.finish()
    assert is_unharmed(single, job) and spare.line() == "0"


def test_an_old_release_keeps_off_a_lent_card_and_cannot_strand_a_parked_job(simulate, releases):
    machine = simulate(text="[gpu 0]\nutilization = 0")
    book = notebook(machine, "--lend", "1s", user=ALICE)
    await_offer(machine, book)
    machine.gpuset("run", "--yield", "true", user=BOB)
    machine.refusal("run", "--no-wait", "true", user=CAROL, status=75, **releases["old"])
    machine.gpuset("release", book.id, user=ALICE, **releases["old"])
    assert answers(book) and machine.states() == ["leased"]
