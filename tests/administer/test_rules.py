"""Rules for people, and a configuration that changes."""
import pytest

from following import await_start, gated, open_gate, read, write
from harness import ALICE, BOB, CAROL, DAVE

pytestmark = pytest.mark.root

SECTIONS = """max_gpus_per_user = 3
max_reserve = 1d
[group students]
max_gpus_per_user = 1
max_time = 2h
[group 62002]
max_gpus_per_user = 2
max_time = 1h
[user dave]
max_gpus_per_user = none
priority = 5
"""


def test_a_user_beats_a_group_and_the_most_generous_group_counts(department):
    department.configure(SECTIONS)
    common = {"max_reserve": 86400}
    assert [department.rules(user) for user in (ALICE, BOB, CAROL, DAVE, None)] == [
        {**common, "max_gpus_per_user": 1, "max_time": 7200},
        {**common, "max_gpus_per_user": 2, "max_time": 7200}, {**common, "max_gpus_per_user": 3},
        {**common, "max_gpus_per_user": None, "priority": 5}, {}]
    for user, most in (ALICE, 1), (BOB, 2), (CAROL, 3):
        department.gpuset("run", "-n", most, "true", user=user)
        assert f"max_gpus_per_user is {most} for you (/etc/gpuset.conf:" in \
            department.refusal("run", "-n", most + 1, "true", user=user)
    for user in DAVE, None:
        department.gpuset("run", "-n", "4", "true", user=user)
    assert "max_time is 2h for you (/etc/gpuset.conf:5, [group students])" in \
        department.gpuset("doctor", user=BOB).stdout
    department.configure(f"[user {BOB}]\nmax_gpus_per_user = 1", "gpuset.conf.d/bob.conf")
    assert department.rules(BOB)["max_gpus_per_user"] == 1


def test_drop_ins_are_read_in_order_as_people_save_them(department):
    department.configure("max_gpus_per_user = 4\n[user bob]\npriority = 1\n")
    for name, text in (("20-b.conf", b"\xef\xbb\xbf[ User \"alice\" ]\r\nMAX_TIME = 2 days\r\n"),
                       ("10-a.conf", b"max_gpus_per_user=2\n[user alice]\nmax_time = 1h"),
                       ("30-c.conf.dpkg-old", b"nonsense"), (".#30-c.conf", b"nonsense")):
        department.configure(text, f"gpuset.conf.d/{name}")
    assert department.rules(ALICE) == {"max_gpus_per_user": 2, "max_time": 172800}
    department.configure("\npriority = high", "gpuset.conf.d/30-c.conf")
    assert "gpuset.conf.d/30-c.conf:2: priority" in department.refusal("run", "true")


def test_a_section_lapses_and_one_for_nobody_is_named(department):
    department.configure("[user alice]\npriority = 1\nuntil = 2020-01-01\n"
                         "[user bob]\nuntil = 2090-01-01 14:00\npriority = 2\n"
                         "[group stundents]\nmax_time = 1h\n")
    assert (department.rules(ALICE), department.rules(BOB)) == ({}, {"priority": 2})
    assert "stundents" in department.findings()["section_matches_nobody"]
    department.configure("[user bob]\nuntil = 05/06/2027")
    assert ":2: until" in department.refusal("run", "true")


def test_priority_goes_first_and_keeps_cards(department):
    department.configure("patience = 0s\n[user dave]\npriority = 1\n[user alice]\npriority = -1")
    holders = [department.hold("-n", "2", user=CAROL) for _ in range(2)]
    low, plain = department.enqueue(user=ALICE), department.enqueue(user=BOB)
    high = department.enqueue("-n", "4", user=DAVE)
    assert [waiter["user"] for waiter in department.json("queue")["waiting"]] == \
        ["dave", "bob", "alice"]
    holders[0].finish()
    department.until(lambda: [gpu["kept_for"] for gpu in department.gpus()].count("dave") == 2)
    holders[1].finish()
    assert high.line() == "0,1,2,3" and not plain.has_output() and not low.has_output()


def test_max_time_is_the_default_limit_and_the_most(department):
    department.configure("[group students]\nmax_time = 1s")
    department.gpuset("run", "sleep", "100", user=ALICE, status=124)
    assert "max_time is 1s" in department.refusal("run", "--time-limit", "2s", "true", user=ALICE)
    write(department, ["sleep 100"])
    assert "time limit" in department.gpuset("batch", "jobs", user=BOB, status=1).stderr
    department.hold(user=CAROL)
    assert [lease["time_left"] for lease in department.json("queue")["leases"]] == [None]


def test_cards_that_are_used_without_a_lease_count(department):
    department.configure("max_gpus_per_user = 1")
    intruder = department.intrude(0, user=ALICE)
    waiter = department.enqueue(user=ALICE)
    assert "max_gpus_per_user is 1" in waiter.reason
    intruder.finish()
    assert waiter.line()


def test_no_limit_applies_inside_a_schedulers_grant(department):
    department.configure("max_gpus_per_user = 1\nmax_time = 1s")
    department.gpuset("run", "-n", "2", "--time-limit", "1h", "true", user=ALICE,
                      env={"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": "0,1"})


def test_a_waiter_heeds_a_change_and_keeps_the_last_good_one(department):
    department.configure("max_gpus_per_user = 1")
    department.hold(user=ALICE)
    limited = department.enqueue(user=ALICE)
    department.configure("max_gpus_per_user = 2")
    assert limited.line() == "2"
    holders = [department.hold("-g", gpu, user=user) for gpu, user in ((0, BOB), (3, CAROL))]
    waiter = department.enqueue("-g", "0,3", "-n", "1", user=DAVE)
    department.configure("exclude = 0")
    department.until(lambda: department.json("queue")["waiting"][0]["gpus"] == [3])
    holders[0].finish()
    department.configure("exclude = nonsense")
    holders[1].finish()
    assert waiter.line() == "3"


def test_a_sweep_stops_feeding_a_card_that_was_just_excluded(department):
    write(department, [gated(1), gated(2), *["echo $GPUSET_GPUS >>cards"] * 6])
    batch = department.spawn("gpuset", "batch", "-g", "1,2", "-n", "1", "jobs", user=ALICE)
    await_start(department, 1, 2)
    department.configure("exclude = 1", "gpuset.conf.d/fan.conf")
    open_gate(department)
    assert batch.wait() == 0 and read(department, "cards") == ["2"] * 6


def test_a_long_grace_does_not_get_past_max_time(department):
    department.configure("max_time = 2h")
    assert "max_time is 2h" in department.refusal("run", "--grace", "1d", "true", user=ALICE)
    for words in ("--grace", "5m"), ("--grace", "1h", "--time-limit", "1h"):
        department.gpuset("run", *words, "true", user=ALICE)


def test_a_no_break_space_is_named(department):
    department.configure("max_time =\u00a02h")
    assert ":1: max_time: the value has a no-break space" in department.refusal("ls", status=2)
