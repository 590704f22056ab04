"""Ending a job ends the one that was meant, all of it, and is recorded as that."""
import signal

import pytest

from following import await_start, detach, gated, job, open_gate, read, states, write
from harness import is_alive


def test_a_running_line_has_its_number_in_the_edited_file(lab):
    write(lab, map(gated, "ABC"))
    lab.gpuset("batch", "--detach", "jobs")
    await_start(lab, *"ABC")
    write(lab, map(gated, "BC"))
    lab.gpuset("kill", "-y", "jobs:2")
    open_gate(lab)
    lab.gpuset("wait", "jobs", status=None)
    assert sorted(read(lab, "done")) == ["A", "B"]


def test_a_job_that_was_released_is_ended_whole(lab):
    detach(lab, "gpuset-sim-job --hold 1h; true", "--name", "it")
    process, = lab.until(lambda: lab.json("ps")["processes"])
    lab.gpuset("release", "it")
    assert "came back" in lab.gpuset("kill", "-y", "it").stdout and not is_alive(process["pid"])
    assert states(lab, "it") == ["cancelled"]


def test_mine_includes_a_job_that_waits_for_another(lab):
    detach(lab, gated(1), "--name", "first")
    follower = detach(lab, "true", "--after", "first")
    selected = lab.json("kill", "--mine", "--dry-run")["processes"]
    assert follower["pid"] in [process["pid"] for process in selected]


def test_a_term_for_a_jobs_supervisor_cancels_it(lab):
    started = detach(lab, f"trap 'exit 0' TERM; {gated(1)}", "--time-limit", "1h")
    await_start(lab, 1)
    lab.call("kill", started["pid"])
    lab.gpuset("wait", started["id"], status=125)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_job_that_saves_its_work_and_stops_has_not_passed(lab, ending):
    training = lab.start("--name", "it",
                         command=("sh", "-c", f"trap 'exit 0' INT TERM; {gated(1)}"))
    await_start(lab, 1)
    detach(lab, "echo evaluated >>out", "--name", "next", "--after", "it")
    training.send_signal(ending)
    assert training.wait() == 0
    lab.gpuset("wait", "next", status=125)
    assert job(lab, "it")["state"] == "cancelled" and not read(lab, "out")
