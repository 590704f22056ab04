"""A launcher is killed, stopped or refused by the kernel at each of its system calls in turn."""
import re
import signal
from collections import Counter

import pytest

from harness import HOLD, WORK, is_alive

pytestmark = [pytest.mark.needs("strace"), pytest.mark.unsanitized]

INFALLIBLE = {"getpid", "geteuid", "getppid", "brk", "munmap", "rt_sigprocmask", "futex"}
SHELL_LEASE = ("sh", "-c", 'eval "$(gpuset env -g 1)"; echo "$GPUSET_GPUS"; exec cat')


def launch(lab, *tracing, request=()):
    """strace leaves at the job's exec, so that no fault strikes the job. One launch can make fewer
    calls than another: it depends on whether the kernel has the home folder's path in its cache,
    and on the state in which the supervisor is found."""
    (lab.folder / "trace").write_text("")
    return lab.spawn("strace", "-D", "--detach-on=execve", "-o", "trace", *tracing,
                     "gpuset", "run", "-q", "-g", "1", *request, "--", *HOLD)


def traced(lab):
    return (lab.folder / "trace").read_text()


def calls_of_a_launch(lab, request=()):
    """(name, nth of that name), from the first look at the machine up to the job's exec."""
    launcher = launch(lab, request=request)
    launcher.finish()
    lab.until(lambda: "<detached" in traced(lab) or "+++ exited" in traced(lab))
    counts, calls = Counter(), []
    for name, rest in re.findall(r"^(\w+)\((.*)", traced(lab), re.MULTILINE)[1:]:
        counts[name] += 1
        # How often it looks for the driver's helper to end is a matter of chance.
        if (calls or "boot_id" in rest) and not (name in ("wait4", "clock_nanosleep")
                                                 and counts[name] > 1):
            calls.append((name, counts[name]))
        if name == "execve":
            break
    assert {"getdents64", "flock"} <= {name for name, _ in calls}
    return calls


def calls_in_new_folders(lab):
    """So that every launch makes the same calls, those that create the folder among them."""
    first = lab.env["GPUSET_STATE_DIR"] = str(lab.folder / "state")
    for number, call in enumerate(calls_of_a_launch(lab)):
        lab.env["GPUSET_STATE_DIR"] = f"{first}{number}"
        yield call
        lab.end_jobs()


def inject(call, action):
    return "-e", f"inject={call[0]}:{action}:when={call[1]}"


def first_line(lab, job):
    """What the job printed, or "" if the launcher ended instead."""
    lab.until(job.has_output)
    return job.stdout.readline().decode().strip()


def test_killed_at_any_call_it_leaves_the_card_free(lab):
    statuses = Counter()
    for call in calls_in_new_folders(lab):
        statuses[launch(lab, *inject(call, "signal=KILL")).finish()] += 1
        lab.gpuset("run", "-g", "1", "--no-wait", "--", "true")
        lab.gpuset("ls")
        assert not list(lab.state.glob("*-*")), call
    print(statuses)
    assert statuses[-signal.SIGKILL] > 10 * statuses[0]


def test_stopped_at_any_call_it_blocks_no_other_card_and_never_doubles_its_own(lab):
    def has_settled(job):
        return job.has_output() or list(lab.state.glob(f"{job.pid}-*.wait"))

    winners = Counter()
    for call in calls_in_new_folders(lab):
        stopped = launch(lab, *inject(call, "signal=STOP"))
        lab.until(lambda: "stopped by SIGSTOP" in traced(lab) or stopped.has_output())
        lab.gpuset("run", "-g", "0,2,3", "--no-wait", "--", "true")
        rival = lab.start("-g", "1")
        lab.until(lambda: has_settled(rival), call)
        stopped.send_signal(signal.SIGCONT)
        lab.until(lambda: has_settled(stopped) and (stopped.has_output() or rival.has_output()))
        winner, loser = (rival, stopped) if rival.has_output() else (stopped, rival)
        assert not loser.has_output(), call
        winners[winner is rival] += 1
        assert winner.finish() == 0 and loser.line() == "1"
    print(f"the rival came first {winners[True]} times, and second {winners[False]} times")
    assert winners[True] and winners[False]


def test_a_job_that_starts_between_two_readings_is_not_said_to_lack_a_lease(lab):
    lab.env["GPUSET_STATE_DIR"] = str(lab.folder / "rehearsal")
    calls = calls_of_a_launch(lab, ["--no-wait"])
    lab.env["GPUSET_STATE_DIR"] = str(lab.folder / "state")
    # It has read the records, and is about to ask the driver for the health of the card.
    before_health = calls[calls.index(("sendto", 2)) - 1]
    late = launch(lab, *inject(before_health, "signal=STOP"), request=["--no-wait"])
    lab.until(lambda: "stopped by SIGSTOP" in traced(lab))
    rival = lab.hold("-g", "1", command=WORK)
    late.send_signal(signal.SIGCONT)
    assert f"1 is yours (job {rival.pid})" in late.says("cannot have 1 GPU now")
    assert late.finish() == 75


@pytest.mark.parametrize("error", ["EIO", "EINTR"])
def test_if_any_call_fails_the_job_has_its_lease_or_does_not_start(lab, error):
    outcomes = Counter()
    for call in calls_in_new_folders(lab):
        if call[0] in INFALLIBLE:
            continue
        launcher = launch(lab, *inject(call, f"error={error}"))
        if first_line(lab, launcher):
            assert lab.states()[1] == "leased", call
        else:
            assert launcher.wait() in (125, 126), call
            assert launcher.says("gpuset: ")
        outcomes[launcher.finish()] += 1
        assert lab.states()[1] == "free", call
    print(outcomes)
    assert outcomes[0] and outcomes[125]


@pytest.mark.parametrize("holder", [("gpuset", "run", "-g", "1", *HOLD), SHELL_LEASE],
                         ids=["by its lock", "by its process"])
def test_no_failing_call_makes_a_living_lease_look_dead(lab, holder):
    job = lab.spawn(*holder)
    assert job.line() == "1"
    for call in calls_of_a_launch(lab, ["--no-wait"]):
        if call[0] not in INFALLIBLE | {"exit_group"}:
            launcher = launch(lab, *inject(call, "error=ENOMEM"), request=["--no-wait"])
            assert launcher.finish() in (75, 125, 126, 127), call
    assert is_alive(job.pid) and lab.states()[1] == "leased"


def test_a_job_that_ends_while_it_is_looked_at_has_no_leftovers(lab):
    job = lab.hold("-g", "1")
    (lab.folder / "trace").write_text("")
    reader = lab.spawn("strace", "-D", "-o", "trace", *inject(("flock", 1), "signal=STOP"),
                       "gpuset", "ls", "-g", "1", "-o", "state", "--no-header")
    lab.until(lambda: "stopped by SIGSTOP" in traced(lab))
    job.finish()
    reader.send_signal(signal.SIGCONT)
    assert reader.line() == "free"
