"""The short form of `make stress`, and proof that its verdict can fail."""
import subprocess
import sys

import pytest

from harness import ROOT
from stress import verdict


def stress(*flags):
    return subprocess.run([sys.executable, ROOT / "tests/stress/run.py", *flags],
                          capture_output=True, text=True)


@pytest.mark.root
def test_a_short_run_is_clean():
    done = stress("--launches=300")
    assert done.returncode == 0 and "300 launches" in done.stdout, done.stdout + done.stderr


@pytest.mark.root
def test_a_run_can_be_aimed_at_one_kind_of_launch():
    done = stress("--launches=20", "--only=drained", "--signal-all")
    assert done.returncode == 0 and "20 cards closed" in done.stdout, done.stdout + done.stderr


@pytest.mark.root
@pytest.mark.unsanitized
def test_users_who_do_not_share_a_folder_are_caught_double_booking():
    done = stress("--launches=150", "--private-folders")
    assert done.returncode == 1 and "was double-booked" in done.stdout, done.stdout + done.stderr


@pytest.mark.root
@pytest.mark.unsanitized
def test_scripts_that_name_a_card_are_caught_without_the_guard():
    done = stress("--launches=150", "--no-guard")
    assert done.returncode == 1 and "was double-booked" in done.stdout, done.stdout + done.stderr


def runs(*lines):
    """Each line is "NAME MODE USER CARDS EVENT [SINCE] MOMENT"."""
    return verdict.read_runs("\n".join(
        " ".join([*words[:4], f"id{words[0]}", words[4], words[5], words[-1]])
        for words in map(str.split, lines)), {"GPU-a": "0", "GPU-b": "1"})


@pytest.mark.parametrize("first, second, sound", [
    ("1 alone 7 0,1", "2 alone 7 1", False), ("1 alone 7 0,1", "2 alone 7 2", True),
    ("1 alone 7 0", "2 alone 7 GPU-a", False), ("1 alone 7 0", "2 alone 7 GPU-b", True),
    ("1 shared 7 0", "2 shared 8 0", True), ("1 shared 7 0", "2 alone 8 0", False),
    ("1 alone 7 0", "1/0 alone 7 0", True), ("1 alone 7 0", "11/0 alone 7 0", False),
    ("1/0 alone 7 0", "1/1 alone 7 0", False), ("1 reserved 7 0", "2 alone 7 0", True),
    ("1 reserved 7 0", "2 shared 8 0", False), ("1 reserved 7 0", "2 reserved 7 0", False)])
def test_who_may_meet_on_a_card(first, second, sound):
    together = runs(f"{first} began 10", f"{second} began 20", f"{first} stepped 30")
    in_turn = runs(f"{first} began 10", f"{first} stepped 20", f"{second} began 30")
    assert any(verdict.double_bookings(together)) != sound
    assert not any(verdict.double_bookings(in_turn))


@pytest.mark.parametrize("call, sound", [("5 15", True), ("15 25", False), ("15 35", True)])
def test_a_job_that_can_be_parked_has_its_card_during_a_call(call, sound):
    log = runs("1 moving 7 0 began 1", "2 alone 8 0 began 10", f"1 moving 7 0 called {call}",
               "2 alone 8 0 passed 30")
    assert any(verdict.double_bookings(verdict.stays_of(log))) != sound


def test_a_call_that_may_have_been_spent_parked_is_no_time_on_a_card():
    log = runs("1 moving 7 0 began 0", f"1 moving 7 0 called 0 {9 * 10**9}",
               "2 alone 7 1 began 0", f"2 alone 7 1 passed {2 * 10**9}")
    assert verdict.time_on_cards(verdict.stays_of(log)) == {7: 2}


BEGAN, PASSED, FAILED = "1 alone 7 0 began 10", "1 alone 7 0 passed 20", "1 alone 7 0 failed 20"
NEXT = "2 alone 7 0 began 30"
LONG = runs(BEGAN, f"1 alone 7 0 passed {9 * 10**9}")


def usage(by_user, by_gpu):
    return {"user": [{"user": "7", "held": by_user}], "gpu": [{"held": by_gpu}]}


def closed(first, last):
    return [verdict.Closure("drained", "0", first, last)]


@pytest.mark.parametrize("check, sound, unsound", [
    (verdict.without_room, (runs(BEGAN), "restore"),
     [(runs(BEGAN, "1 alone 7 0 no-room 20"), ""), (runs(BEGAN), "restore no-room"),
      (runs(BEGAN, "1 alone 7 0 corrupted 20"), "")]),
    (verdict.wrong_sums, (runs(BEGAN, "1 alone 7 0 sum:2:994 20"),),
     [(runs(BEGAN, "1 alone 7 0 sum:2:993 20"),)]),
    (verdict.left_parked, ({"leases": [{"id": "1", "parked": False}]},),
     [({"leases": [{"id": "1", "parked": True}]},)]),
    (verdict.wrong_counts, (runs(BEGAN, BEGAN, PASSED), ["1"], {"1"}),
     [(runs(BEGAN, BEGAN, PASSED), [], set()), (runs(BEGAN, PASSED, BEGAN, PASSED), [], {"1"}),
      (runs(BEGAN), ["1"], set())]),
    (verdict.wrong_order, (runs(BEGAN, PASSED, NEXT), [("1", "2")]),
     [(runs(BEGAN, FAILED, NEXT), [("1", "2")]), (runs(NEXT), [("1", "2")])]),
    (verdict.wrong_results, (runs(BEGAN, PASSED), {"id1": "passed"}, {"1"}),
     [(runs(BEGAN), {"id1": "passed"}, set()), (runs(BEGAN, PASSED), {"id1": "lost"}, {"1"}),
      (runs(BEGAN, PASSED), {"id1": "running"}, set())]),
    (verdict.wrong_usage, (usage(9, 9), LONG, 20),
     [(usage(9, 15), LONG, 20), (usage(5, 5), LONG, 20), (usage(30, 30), LONG, 20)]),
    (verdict.trespasses, (runs(BEGAN), {"1": 5}, closed(6, 15)),
     [(runs(began), {"1": 5}, closed(4, 15)) for began in (BEGAN, "1 alone 7 GPU-a began 10")])])
def test_each_check_can_fail(check, sound, unsound):
    assert not any(check(*sound))
    assert all(any(check(*case)) for case in unsound)
