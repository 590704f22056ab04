"""The short form of `make stress`, and proof that its verdict can fail."""
import subprocess
import sys

import pytest

from harness import ROOT
from stress.verdict import double_bookings, read_stays


def stress(*flags):
    return subprocess.run([sys.executable, ROOT / "tests/stress/run.py", *flags],
                          capture_output=True, text=True)


@pytest.mark.root
def test_a_short_run_is_clean():
    done = stress("--launches=300")
    assert done.returncode == 0 and "300 launches" in done.stdout, done.stdout + done.stderr


@pytest.mark.root
@pytest.mark.unsanitized
def test_users_who_do_not_share_a_folder_are_caught_double_booking():
    done = stress("--launches=150", "--private-folders")
    assert done.returncode == 1 and "was double-booked" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("first, second, sound", [
    ("1 alone 7 0,1", "2 alone 7 1", False), ("1 alone 7 0,1", "2 alone 7 2", True),
    ("1 shared 7 0", "2 shared 8 0", True), ("1 shared 7 0", "2 alone 8 0", False),
    ("1 alone 7 0", "1/0 alone 7 0", True), ("1 alone 7 0", "11/0 alone 7 0", False),
    ("1/0 alone 7 0", "1/1 alone 7 0", False), ("1 reserved 7 0", "2 alone 7 0", True),
    ("1 reserved 7 0", "2 shared 8 0", False), ("1 reserved 7 0", "2 reserved 7 0", False)])
def test_who_may_meet_on_a_card(first, second, sound):
    together = read_stays(f"{first} 10\n{second} 20\n{first} 30\n")
    in_turn = read_stays(f"{first} 10\n{first} 20\n{second} 30\n")
    assert any(double_bookings(together)) != sound
    assert not any(double_bookings(in_turn))
