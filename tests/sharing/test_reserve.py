"""reserve and release."""
import fcntl
import os
import time

import pytest

from harness import ALICE, BOB, HOLD, WORK


def reserve(machine, *request, user=None):
    return machine.gpuset("reserve", *request, user=user).stdout.strip()


@pytest.mark.root
def test_a_reservation_keeps_others_off_until_it_is_released(lab):
    lease = reserve(lab, "-g", "2,3", "--for", "2h", "--note", "demo", user=ALICE)
    (entry,) = lab.json("queue")["leases"]
    assert (entry["id"], entry["kind"], entry["pid"], entry["note"]) == \
        (lease, "reservation", None, "demo")
    assert 7100 < entry["time_left"] <= 7200
    waiter = lab.enqueue("-g", "2", user=BOB)
    assert f"{ALICE}'s (reserved until" in waiter.reason
    assert "only its owner or root" in lab.refusal("release", lease, user=BOB, status=1)
    assert "no reservation" in lab.refusal("release", user=BOB, status=1)
    assert "no reservation" in lab.refusal("release", status=1)
    lab.gpuset("release", user=ALICE)
    assert waiter.line() == "2"
    assert "no lease" in lab.refusal("release", lease, status=1)


@pytest.mark.root
def test_it_ends_at_its_deadline_and_jobs_on_it_run_on(lab):
    job = lab.spawn("sh", "-c", 'gpuset reserve -n 4 --for 2s && exec gpuset run -g 1 -- "$@"',
                    "sh", *HOLD, user=ALICE)
    job.line(), job.line()
    assert lab.hold("-n", "3", user=BOB).gpus == "0,2,3"
    assert [lease["pid"] for lease in lab.gpu(1)["leases"]] == [job.pid]


@pytest.mark.root
def test_its_owners_requests_draw_on_it_past_the_queue(lab):
    reserve(lab, "-g", "0,3", "--for", "1h", user=ALICE)
    assert lab.lands_on(user=ALICE) == "3"
    lab.enqueue("-n", "4", user=BOB)
    assert [lab.hold("--no-wait", user=ALICE).gpus for _ in range(2)] == ["3", "0"]
    lab.refusal("run", "--no-wait", "true", user=ALICE, status=75)


@pytest.mark.root
def test_a_request_that_does_not_fit_inside_holds_none_of_it_while_it_waits(lab):
    reserve(lab, "-g", "0", "--for", "1h", user=ALICE)
    assert lab.lands_on("-n", "2", user=ALICE) == "1,2"
    other = lab.hold("-g", "1", user=BOB)
    large = lab.enqueue("-n", "4", user=ALICE)
    assert lab.lands_on("--no-wait", user=ALICE) == "0"
    other.finish()
    assert large.line() == "0,1,2,3"


def test_a_second_reservation_takes_other_cards(lab):
    reserve(lab, "--for", "1h"), reserve(lab, "--for", "1h")
    assert lab.states() == ["free", "leased", "leased", "free"]


@pytest.mark.root
def test_a_shared_reservation_books_memory_against_others_only(single):
    reserve(single, "--share", "--mem", "50G", "--for", "1h", user=ALICE)
    for user, status in ((BOB, 75), (ALICE, 0)):
        single.gpuset("run", "--share", "--mem", "50G", "--no-wait", "true", user=user,
                      status=status)


@pytest.mark.root
@pytest.mark.parametrize("adopter", [ALICE, None])
def test_a_job_started_without_gpuset_is_adopted(lab, adopter):
    job = lab.intrude(2, user=ALICE)
    assert "another user's" in lab.refusal("reserve", "--pid", job.pid, "-g", "2", user=BOB)
    lab.enqueue("-n", "4", user=BOB)
    lease = reserve(lab, "--pid", job.pid, user=adopter)
    assert [(e["id"], e["user"], e["pid"]) for e in lab.gpu(2)["leases"]] == \
        [(lease, str(ALICE), job.pid)]
    lab.refusal("reserve", "--pid", job.pid, user=ALICE, status=75)
    job.finish()
    lab.until(lambda: lease not in lab.gpuset("queue").stdout)


def test_a_process_on_no_gpu_gets_only_a_free_one(lab):
    process = lab.spawn("cat")
    lab.intrude(0)
    assert "with -g" in lab.refusal("reserve", "--pid", process.pid)
    lab.refusal("reserve", "--pid", process.pid, "-g", "0", "--no-wait", status=75)
    reserve(lab, "--pid", process.pid, "-g", "1")
    assert lab.states()[1] == "leased"


def test_release_signals_nobody(single):
    job, waiter = single.hold(command=WORK), single.enqueue()
    queue = single.json("queue")
    assert "gpuset kill" in single.refusal("release", queue["waiting"][0]["id"], status=1)
    assert "runs on" in single.gpuset("release", queue["leases"][0]["id"]).stderr
    waiter.says("no lease")
    assert job.finish() == 0


def test_bad_reservations(lab):
    lab.be_ordinary()
    lab.configure("max_reserve = 4h")
    for words, advice in (([], "--for 2h"), (["--for", "0s"], "--for 2h"),
                          (["--for", "5h"], "max_reserve is 4h"), (["--for", "x"], "not a time"),
                          (["--pid", "4194305"], "no process")):
        assert advice in lab.refusal("reserve", *words)
    assert lab.states() == ["free"] * 4


def test_a_reservation_admits_its_owners_jobs_and_lapses(lab):
    reserve(lab, "-g", "0", "--for", "1h")
    assert lab.lands_on("--no-wait") == "0"
    reserve(lab, "-g", "3", "--for", "0.5s")
    lab.until(lambda: lab.states() == ["leased", "free", "free", "free"])
    lab.gpuset("release")
    assert lab.states() == ["free"] * 4


def test_max_reserve_binds_every_way_of_naming_a_time(lab):
    lab.be_ordinary()
    lab.configure("max_reserve = 5s")
    idle, working = lab.spawn("cat"), lab.intrude(2)
    for words in (["--pid", idle.pid, "-g", "0"], ["--pid", working.pid], ["--dry-run"]):
        assert "max_reserve is 5s" in lab.refusal("reserve", *words, "--for", "100d")
    reserve(lab, "--pid", working.pid, "--for", "5s")
    lab.sh('eval "$(gpuset env)"')


@pytest.mark.root
@pytest.mark.parametrize("taking, asking", [(("reserve", "--for", "1h"), ()),
                                            (None, ("--share", "-g", "0"))])
def test_ones_own_claim_hides_no_other_users_lease(single, taking, asking):
    """Alice's second request is caught between publishing its claim and withdrawing it."""
    single.gpuset(*taking, user=BOB) if taking else single.hold(user=BOB)
    record, = single.state.glob("*.lease")
    claim = single.state / "7-claimed.0.lease"
    text = record.read_text().replace("confirmed=1\n", "")
    claim.write_text(f"{text}id=7-claimed\nsince={time.monotonic_ns() + 10**12}\n")
    claim.chmod(0o644)
    os.chown(claim, ALICE, ALICE)
    with claim.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        single.refusal("run", "--no-wait", *asking, "true", user=ALICE, status=75)
