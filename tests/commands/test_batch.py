"""batch on one machine."""
import json
import os
import re
import signal
import sys
from collections import Counter
from pathlib import Path

import pytest

from following import failing_on
from harness import ALICE, BOB, ROOT, is_alive

# Records that it began, and runs until the test makes its gate.
GATED = "echo {0} >>began; until test -e gate{0} -o -e gate; do sleep 0.02; done; echo {0} >>done"


def write(machine, lines):
    (machine.folder / "jobs").write_text("".join(f"{line}\n" for line in lines))


def read(machine, name):
    file = machine.folder / name
    return file.read_text().splitlines() if file.exists() else []


def events(machine, kind):
    whole = (line for line in read(machine, "jobs.logs/journal.jsonl") if line.endswith("}"))
    return [event for event in map(json.loads, whole) if event["event"] == kind]


def begin(machine, *options, began, **more):
    batch = machine.spawn("gpuset", "batch", *options, "jobs", **more)
    machine.until(lambda: len(read(machine, "began")) >= began)
    return batch


@pytest.fixture(autouse=True)
def gates_open_at_the_end(lab):
    yield
    (lab.folder / "gate").touch()
    lab.end_jobs()
    lab.until(lambda: not lab.json("queue")["leases"])


def test_each_line_gets_a_card_a_log_and_a_record(lab):
    write(lab, ["gpuset-sim-job --mem 8G --hold 30ms; echo $GPUSET_LINE >&2; cat"] * 12)
    done = lab.gpuset("batch", "jobs", input="not for the lines")
    assert done.stdout == "" and "12 of 12 passed" in done.stderr
    ends = sorted(events(lab, "end"), key=lambda event: event["line"])
    assert [event["line"] for event in ends] == list(range(1, 13))
    assert {event["gpus"] for event in ends} == set("0123")
    for event in ends:
        card, line = read(lab, f"jobs.logs/{event['log']}")
        assert card.startswith(lab.gpu(int(event["gpus"]))["uuid"]) and line == str(event["line"])
        assert event["status"] == 0 and event["end"] > event["start"]
    assert lab.states() == ["free"] * 4


def test_failures_are_summed_up_with_their_logs(lab):
    done = lab.gpuset("batch", "--logs", "a/b", "--time-limit", "5s", "-", status=1,
                      input="true\necho oops; exit 3\nkill -9 0\nsleep 100\n")
    assert "1 of 4 passed, 3 failed" in done.stderr
    for line, status in ((2, 3), (3, 137), (4, 124)):
        assert f"line {line}, status {status}: a/b/{line}.log" in done.stderr
    said, result = read(lab, "a/b/2.log")
    assert said == "oops" and "failed with status 3" in result
    assert read(lab, "a/b/3.log")[-1].endswith("killed by SIGKILL")


def test_a_retry_goes_to_another_card_and_keeps_the_first_log(lab):
    write(lab, ["echo $GPUSET_GPUS; test $GPUSET_GPUS != 1", "false"])
    lab.gpuset("batch", "--retries", "2", "jobs", status=1)
    assert Counter(event["line"] for event in events(lab, "end")) == {1: 2, 2: 3}
    assert read(lab, "jobs.logs/1.log")[0] == "1" != read(lab, "jobs.logs/1.2.log")[0]


@pytest.mark.parametrize("options, at_once", [
    ([], 4), (["-j", "2"], 2), (["--per-gpu", "3"], 12), (["-n", "2"], 2),
    (["--share", "--mem", "5G"], 8), (["-g", "0,1", "-n", "1"], 2), (["--share", "-j", "5"], 5)])
def test_how_many_run_at_once(lab, options, at_once):
    write(lab, map(GATED.format, range(14)))
    batch = begin(lab, *options, began=at_once)
    if "-j" not in options:
        lab.until(lambda: lab.json("queue")["waiting"])
    (lab.folder / "gate").touch()
    assert batch.finish() == 0
    steps = sorted((event[edge], step) for event in events(lab, "end")
                   for edge, step in (("start", 1), ("end", -1)))
    assert max(sum(step for _, step in steps[:i]) for i in range(len(steps))) == at_once


@pytest.mark.root
def test_it_takes_turns_with_everybody(lab):
    write(lab, map(GATED.format, range(8)))
    batch = begin(lab, began=4, user=ALICE)
    newcomer = lab.enqueue(user=BOB)
    (lab.folder / "gate0").touch()
    newcomer.line()
    assert len(read(lab, "began")) == 4
    (lab.folder / "gate").touch()
    assert batch.finish() == 0


def test_no_wait_is_about_other_peoples_jobs(lab):
    write(lab, ["sleep 0.02"] * 6)
    lab.gpuset("batch", "--no-wait", "-g", "1", "jobs")
    lab.hold("-g", "1")
    assert "6 not finished" in \
        lab.gpuset("batch", "--no-wait", "-g", "1", "--logs", "again", "jobs", status=1).stderr


def test_leftovers_are_ended_at_the_time_limit(lab):
    write(lab, ["setsid sleep 1000 & echo $! >>pids; (sleep 1000 & echo $! >>pids)"] * 3)
    lab.gpuset("batch", "--time-limit", "5s", "jobs", status=1)
    assert [is_alive(pid) for pid in read(lab, "pids")] == [False] * 6


@pytest.mark.parametrize("workers_too", [False, True])
def test_resume_after_kill_9(lab, workers_too):
    write(lab, (f"exec >/dev/null 2>&1; {GATED.format(i)}" for i in range(10)))
    (lab.folder / "gate0").touch()
    batch = begin(lab, began=5)
    batch.crash()
    if workers_too:
        for pid in {event["pid"] for event in events(lab, "start")}:
            os.kill(pid, signal.SIGKILL)
    assert "--resume" in lab.refusal("batch", "jobs", status=2)
    resumed = lab.spawn("gpuset", "batch", "--resume", "--share", "--jobs", "8", "jobs")
    resumed.says("still running")
    assert "another batch" in lab.refusal("batch", "--resume", "jobs", status=1)
    assert sorted(read(lab, "began")) == list("01234")
    (lab.folder / "gate").touch()
    assert resumed.finish() == 0
    # With its worker gone too, nobody learnt how a line ended, so it runs again afterwards.
    assert sorted(read(lab, "done")) == sorted("0123456789" + "1234" * workers_too)


@pytest.mark.needs("strace")
@pytest.mark.unsanitized
def test_resume_waits_for_a_killed_batchs_newborn_supervisor_to_drop_the_lock(lab):
    write(lab, ["echo a >>ran"])
    lock, first, second = lab.folder / "jobs.logs/.lock", lab.folder / "one", lab.folder / "two"
    first.touch()
    second.touch()
    # As on an old kernel, so that the lock is closed by a call of its own.
    strace = lab.spawn(sys.executable, ROOT / "tests/support/refuse_calls.py", "close_range",
                       "strace", "-f", "-o", first, "-P", lock, "-e", "trace=flock,close",
                       "-e", "inject=close:delay_enter=600s", "gpuset", "batch", "jobs")
    try:
        lab.until(lambda: events(lab, "start") and "close(" in first.read_text())
        # The trace may begin with the end of the child that read the user's configuration.
        batch = int(re.search(r"^(\d+) +flock", first.read_text(), re.MULTILINE)[1])
        os.kill(batch, signal.SIGKILL)
        lab.until(lambda: not is_alive(batch))
        resumed = lab.spawn("strace", "-o", second, "-P", lock, "gpuset", "batch", "--resume",
                            "jobs")
        lab.until(lambda: "EAGAIN" in second.read_text())
    finally:
        strace.crash()
    assert resumed.finish() == 0
    assert read(lab, "ran") == ["a"]


def test_resume_copes_with_an_edited_file_and_a_torn_journal(lab):
    write(lab, ["echo a >>ran", "echo b >>ran; false", "echo c >>ran", "echo c >>ran", "echo x"])
    lab.gpuset("batch", "jobs", status=1)
    with open(lab.folder / "jobs.logs/journal.jsonl", "a") as journal:
        journal.write('{"schema":1,"event":"st')
    write(lab, ["# new", "echo d >>ran", "echo c >>ran", "  echo a >>ran", "echo b >>ran",
                "echo c >>ran", "echo c >>ran"])
    for _ in range(2):
        lab.gpuset("batch", "--resume", "jobs")
        assert sorted(read(lab, "ran")) == list("abbcccd")
    assert read(lab, "jobs.logs/5.log") == ["x"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_batch_ends_its_lines_and_loses_none(lab, number):
    write(lab, (f"trap 'exit 0' TERM; {GATED.format(i)}" for i in range(6)))
    batch = begin(lab, began=4)
    batch.send_signal(number)
    assert "0 of 6 passed, 0 failed, 6 not finished" in batch.says("passed")
    assert batch.wait() == -number and lab.states() == ["free"] * 4
    (lab.folder / "gate").touch()
    lab.gpuset("batch", "--resume", "jobs")
    assert sorted(read(lab, "done")) == list("012345")


def test_a_line_that_kills_its_worker_fails_alone(lab):
    write(lab, ["kill -9 $PPID", "true", "true"])
    assert "2 of 3 passed, 1 failed" in lab.gpuset("batch", "-j", "1", "jobs", status=1).stderr


@pytest.mark.parametrize("options", [[], ["-j", "1"], ["--retries", "1"]])
def test_a_broken_card_does_not_swallow_the_file(lab, options):
    write(lab, [failing_on(1, is_alone="-j" in options)] * 40)
    done = lab.gpuset("batch", *options, "jobs", status=0 if "--retries" in options else 1)
    assert 3 <= sum(event["status"] != 0 for event in events(lab, "end")) <= 5
    assert "kept failing on GPU 1" in done.stderr


def test_lines_that_fail_everywhere_blame_no_card(lab):
    lab.hold("-g", "0")
    write(lab, ["false"] * 20)
    done = lab.gpuset("batch", "jobs", status=1)
    assert "20 failed" in done.stderr and "kept failing" not in done.stderr


def test_detach(lab):
    write(lab, map(GATED.format, range(5)))
    assert "no GPU 9" in lab.refusal("batch", "--detach", "-g", "9", "jobs", status=1)
    pid, log = lab.gpuset("batch", "--detach", "jobs").stdout.split()
    assert os.getsid(int(pid)) == int(pid)
    (lab.folder / "gate").touch()
    lab.until(lambda: "5 of 5 passed" in Path(log).read_text())


@pytest.mark.parametrize("saved", [
    b"echo a\necho b\n", b"\xef\xbb\xbfecho a\r\necho b\r\n", b"\n \t\n# caf\xe9\necho a\n\necho b",
    b"#!/bin/sh\n  echo a # why\necho \\\r\n b  \n"])
def test_files_as_people_save_them(lab, saved):
    (lab.folder / "jobs").write_bytes(saved)
    lab.gpuset("batch", "jobs")
    assert sorted(log.read_bytes() for log in (lab.folder / "jobs.logs").glob("*.log")) == \
        [b"a\n", b"b\n"]


@pytest.mark.parametrize("saved, message", [
    ("touch ran\n".encode("utf-16"), "UTF-16"), (b"touch ran\n\x00\x01", "jobs:2: there is a NUL"),
    (b"touch ran\rtrue\r", "carriage return"), (b"touch ran\ntrue \\\n", "jobs:2: a backslash"),
    (b"touch ran\n" + b"x" * 100001, "jobs:2: the line is over the limit of 100000"),
    (b"touch ran\n" + b"\n" * 2000000, "limit of 1000000 lines")], ids=lambda v: repr(v[:16]))
def test_a_bad_file_runs_nothing(lab, saved, message):
    (lab.folder / "jobs").write_bytes(saved)
    assert message in lab.refusal("batch", "jobs", status=2)
    assert not (lab.folder / "ran").exists() and not (lab.folder / "jobs.logs").exists()


def test_bad_usage(lab):
    write(lab, ["true"])
    for words, advice in (([], "give one file"), (["none"], "No such file"), (["."], "directory"),
                          (["--share", "jobs"], "--per-gpu"), (["-j", "0", "jobs"], "from 1 to")):
        assert advice in lab.refusal("batch", *words, status=2)
    assert "--logs" in lab.refusal("batch", "--logs", "/proc/none", "jobs", status=1)


def test_the_longest_line_an_empty_file_and_a_dry_run(lab):
    write(lab, ["echo " + "x" * 99995])
    lab.gpuset("batch", "jobs")
    assert read(lab, "jobs.logs/1.log") == ["x" * 99995]
    assert "0 of 0 passed" in lab.gpuset("batch", "-").stderr
    assert lab.gpuset("batch", "--dry-run", "-", input="# no\ntouch ran\n").stdout == "touch ran\n"
    assert not (lab.folder / "ran").exists()


@pytest.mark.unsanitized
def test_100000_lines_start_in_under_50_mib(lab):
    write(lab, (f"{GATED.format(i)} # {'x' * 500}" for i in range(100000)))
    batch = begin(lab, began=4)
    peak = next(line for line in read(lab, f"/proc/{batch.pid}/status") if "VmHWM" in line)
    assert int(peak.split()[1]) < 50 << 10


def test_a_stopped_batch_keeps_no_card_that_it_is_not_using(lab):
    write(lab, map(GATED.format, range(8)))
    batch = begin(lab, began=4)
    lab.until(lambda: lab.json("queue")["waiting"])
    batch.send_signal(signal.SIGSTOP)
    (lab.folder / "gate").touch()
    lab.gpuset("run", "-n", "4", "true")
    batch.send_signal(signal.SIGCONT)
    assert batch.finish() == 0 and sorted(read(lab, "done")) == list("01234567")


def test_the_next_line_asks_the_driver_too(lab):
    write(lab, map(GATED.format, range(2)))
    batch = begin(lab, "-g", "1", began=1)
    stranger = lab.intrude(1)
    (lab.folder / "gate0").touch()
    batch.says(f"process {stranger.pid}")
    stranger.finish()
    lab.until(lambda: read(lab, "began") == ["0", "1"])


def test_a_lease_that_is_passed_on_names_the_line_that_has_it(lab):
    write(lab, ["true", GATED.format(0)])
    begin(lab, "-j", "1", began=1)
    assert lab.json("queue")["leases"][0]["command"].startswith("jobs:2 echo 0")
