"""What waiters, `ls` and `queue` say of when and why."""
import pytest

from harness import ALICE, BOB, CAROL, DAVE

pytestmark = pytest.mark.root


def test_a_time_limit_shows_and_gives_waiters_their_start(single):
    single.hold("--time-limit", "9h", user=ALICE)
    first = single.enqueue("--time-limit", "1h", user=BOB)
    second, third = single.enqueue(user=CAROL), single.enqueue(user=DAVE)
    assert first.reason.endswith("; starts in about 9h")
    assert second.reason.endswith("; starts in about 10h")
    assert "starts" not in third.reason
    queue = single.json("queue")
    left = queue["leases"][0]["time_left"]
    assert 9 * 3600 - 120 < left < 9 * 3600
    assert [entry["starts_in"] for entry in queue["waiting"]] == [left, left + 3600, None]
    assert "8h59m left" in single.gpuset("ls", "-o", "who").stdout
    assert "8h59m left" in single.gpuset("queue").stdout


def test_ls_says_for_whom_a_card_is_kept_and_how_many_wait(lab):
    assert lab.json("ls")["waiting"] == 0 and lab.gpuset("ls").stderr == ""
    lab.hold("-g", "0", user=DAVE)
    lab.enqueue("-g", "0,1", user=ALICE), lab.enqueue("-g", "0", user=BOB)
    listing = lab.json("ls", user=CAROL)
    assert listing["waiting"] == 2
    assert [gpu["kept_for"] for gpu in listing["gpus"]] == [None, str(ALICE), None, None]
    done = lab.gpuset("ls")
    assert f"kept for {ALICE}" in done.stdout.splitlines()[2] and done.stdout.count("\n") == 5
    assert done.stderr == "gpuset: 2 requests are waiting; see 'gpuset queue'\n"
    assert lab.gpuset("ls", "-o", "index").stderr == ""


def test_a_wait_line_groups_by_user(simulate):
    machine = simulate(None, "[gpu 0-7]\npersistence = yes")
    for gpu in range(8):
        machine.hold("-g", gpu, user=ALICE if gpu < 5 else BOB)
    assert machine.enqueue(user=CAROL).reason == (
        f"gpuset: waiting for 1 GPU, 1st in line: 0-4 are {ALICE}'s (5 jobs), "
        f"5,6,7 {BOB}'s (3 jobs)")


def test_a_wait_line_for_many_users_stays_short(simulate):
    machine = simulate(None, "[gpu 0-7]\npersistence = yes")
    for gpu in range(8):
        machine.hold("-g", gpu, "--time-limit", "2h", user=ALICE + gpu)
    assert machine.enqueue().reason == \
        "gpuset: waiting for 1 GPU, 1st in line: 0-7 are leased; starts in about 2h"
    assert f"7 {ALICE + 7}'s (job" in machine.json("queue")["waiting"][0]["reason"]


def test_per_gpu_is_named_as_the_cause(single):
    single.hold("--share", user=ALICE)
    single.hold("--share", user=ALICE)
    (single.folder / "jobs").write_text("true\n")
    single.spawn("gpuset", "batch", "--per-gpu", "2", "jobs", user=BOB).says("at --per-gpu 2")


def test_queue_shows_what_waits_and_takes_columns(single):
    single.hold("--note", "first", user=ALICE)
    single.enqueue("--note", "thesis", user=BOB), single.enqueue(command=["true", "x"], user=CAROL)
    lines = single.gpuset("queue").stdout.splitlines()
    assert " thesis " in lines[4] and " true x " in lines[5]
    listed = single.gpuset("queue", "-o", "position,user,what", "--no-header").stdout
    assert [line.split() for line in listed.splitlines()] == \
        [[str(ALICE), "first"], ["1", str(BOB), "thesis"], ["2", str(CAROL), "true", "x"]]
    chosen = single.json("queue", "-o", "user,starts_in")
    assert chosen["leases"] == [{"user": str(ALICE)}]
    assert chosen["waiting"][0] == {"user": str(BOB), "starts_in": None}
    assert "no column 'when'" in single.refusal("queue", "-o", "when", status=2)


def test_each_kept_card_is_put_down_to_its_own_keeper(lab):
    lab.hold("-g", "0,2", user=DAVE)
    lab.enqueue("-g", "0,1", user=ALICE), lab.enqueue("-g", "2,3", user=BOB)
    for count in (1, 3):
        said = lab.refusal("run", "-n", count, "--no-wait", "true", user=CAROL, status=75)
        assert f"1 kept for {ALICE}'s" in said and f"3 kept for {BOB}'s" in said


def test_an_estimate_knows_of_gaps_unknown_ends_and_reservations(lab):
    lab.hold("-g", "0", "--time-limit", "50m", user=DAVE)
    lab.hold("-g", "1", "--time-limit", "5m", user=DAVE)
    lab.enqueue("-g", "0,1", "--time-limit", "10h", user=ALICE)
    lab.enqueue("-g", "1", "--time-limit", "1m", user=DAVE)
    assert lab.json("queue")["waiting"][1]["starts_in"] < 300
    lab.hold("-g", "2", "--time-limit", "7d", user=DAVE), lab.hold("-g", "3", user=DAVE)
    lab.spawn("gpuset", "reserve", "-g", "2", "--for", "1d", user=BOB).says("starts in about 7d")
    assert lab.enqueue("-g", "2,3", "-n", "1", user=CAROL).reason.endswith("starts within 8d")


def test_no_estimate_is_given_beyond_a_users_limit(lab):
    lab.configure("max_gpus_per_user = 3")
    lab.hold("-n", "2", user=ALICE)
    lab.hold("-n", "2", "--time-limit", "10m", user=BOB)
    lab.enqueue(user=ALICE), lab.enqueue(user=ALICE)
    assert [entry["starts_in"] is None for entry in lab.json("queue")["waiting"]] == [False, True]
