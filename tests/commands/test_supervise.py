"""run's --time-limit, --cleanup and --detach."""
import os
import signal
from pathlib import Path

import pytest

from harness import ALICE, WORK, is_alive

# Each says its PID: one in the job's group, one in a session of its own, one deaf, one stopped.
ESCAPERS = """
sleep 1000 & echo $!
(setsid sleep 1000 & echo $!)
(trap '' TERM; sleep 1000 & echo $!)
sleep 1000 & kill -STOP $!; echo $!
"""


@pytest.mark.parametrize("user", [None, pytest.param(ALICE, marks=pytest.mark.root)])
@pytest.mark.parametrize("options, ending, status", [
    (["--cleanup"], "exit 3", 3), (["--time-limit", "5s"], "exec sleep 1000", 124)])
def test_everything_is_ended(lab, options, ending, status, user):
    done = lab.gpuset("run", *options, "--grace", "0.2s", "sh", "-c", ESCAPERS + ending,
                      status=status, user=user)
    assert [is_alive(pid) for pid in done.stdout.split()] == [False] * 4
    assert ("ended 4 processes" if status == 3 else "time limit of 5s") in done.stderr
    assert lab.states() == ["free"] * 4


def test_term_comes_first_and_the_grace_is_not_waited_out(lab):
    done = lab.gpuset("run", "--time-limit", "5s", "--grace", "1h", "sh", "-c",
                      "trap 'echo saved; exit 0' TERM; sleep 1000 & wait", status=124)
    assert done.stdout == "saved\n"


def test_the_time_limit_does_not_count_the_wait(single):
    holder, waiter = single.hold(), single.enqueue("--time-limit", "5s", command=["true"])
    single.until(lambda: single.json("queue")["waiting"][0]["age"] >= 5)
    holder.finish()
    assert waiter.finish() == 0


def test_cleanup_gives_back_the_memory_of_forked_workers(single):
    job = single.hold("--cleanup", command=(*WORK, "--mem", "60G", "--workers", "3"))
    os.kill(single.gpu(0)["processes"][0]["pid"], signal.SIGKILL)
    assert job.wait() == -signal.SIGKILL
    single.gpuset("run", "--no-wait", "gpuset-sim-job", "--mem", "60G")


def test_cleanup_spares_what_was_there_before_the_job(lab):
    job = lab.spawn("sh", "-c", "exec 3<&0; cat <&3 & echo $!; exec gpuset run --cleanup true")
    older = job.line()
    assert job.wait() == 0 and is_alive(older)


def test_signals_are_passed_on(lab):
    job = lab.hold("--cleanup", command=(
        "sh", "-c", "trap 'echo got' USR1; echo; while :; do sleep 1000 & wait; done"))
    job.send_signal(signal.SIGUSR1)
    assert job.line() == "got"
    job.terminate()
    assert job.wait() == -signal.SIGTERM


def test_the_job_keeps_its_lease_if_its_supervisor_is_killed(single):
    job = single.hold("--cleanup")
    job.crash()
    assert single.states() == ["leased"]
    job.stdin.close()
    single.until(lambda: single.states() == ["free"])


@pytest.mark.parametrize("ending, status", [("exit 0", 0), ("exit 3", 3),
                                            ("kill -USR1 $$", -signal.SIGUSR1)])
def test_the_commands_status_outlives_a_supervisor_that_is_killed_while_it_cleans_up(
        single, ending, status):
    script = f"exec 3<&0; trap '' TERM; cat <&3 & echo $PPID $$; {ending}"
    job = single.spawn("gpuset", "run", "--cleanup", "--grace", "1h", "sh", "-c", script)
    supervisor, command = job.line().split()
    single.until(lambda: not Path(f"/proc/{command}").exists())
    os.kill(int(supervisor), signal.SIGKILL)
    assert job.wait() == status
    job.stdin.close()
    single.until(lambda: single.states() == ["free"])


def test_a_yielder_whose_work_goes_on_has_not_passed_when_its_supervisor_is_killed(single):
    job = single.spawn("gpuset", "run", "--yield", "sh", "-c", "exec 3<&0; cat <&3 & echo $PPID")
    supervisor = int(job.line())
    single.until(lambda: "its command passed" in str(single.json("jobs")))
    os.kill(supervisor, signal.SIGKILL)
    assert job.wait() == -signal.SIGKILL


def test_a_detached_job_waits_runs_and_logs_after_the_login_has_gone(single):
    holder = single.hold()
    login = single.spawn("sh", "-c", "gpuset run --detach sh -c 'echo $GPUSET_LEASE; cat'; cat")
    lease, log = login.line().split()
    os.killpg(login.pid, signal.SIGHUP)
    assert login.stdout.read() == b""
    assert [entry["id"] for entry in single.json("queue")["waiting"]] == [lease]
    single.until(lambda: "waiting for" in Path(log).read_text())
    holder.finish()
    single.until(lambda: f"\n{lease}\n" in Path(log).read_text())


def test_a_detached_job_outlives_a_foreground_that_ends_as_it_leaves(single):
    log = single.folder / "log"
    os.mkfifo(log)  # holds the background back until it is read
    foreground = single.spawn("gpuset", "run", "-q", "--detach", "--log", log, "echo", "ran")
    # Children with other names may come first, such as the one that reads the configuration.
    single.until(lambda: single.call("pgrep", "-xP", foreground.pid, "gpuset", status=None).stdout)
    foreground.kill()
    foreground.wait()
    assert log.read_text() == "ran\n"


def test_a_refused_request_does_not_detach(single):
    single.hold()
    single.refusal("run", "--detach", "-g", "5", "true")
    single.refusal("run", "--detach", "--no-wait", "true", status=75)
    single.refusal("run", "--detach", "no-such-program", status=127)
    assert "/proc/x" in single.refusal("run", "--detach", "--log", "/proc/x", "true")
    assert not list(single.folder.glob("*.log"))
