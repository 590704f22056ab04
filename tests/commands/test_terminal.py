"""What a person sees and types, in a real terminal."""
import pytest

from harness import process_state
from terminal import Terminal

pytestmark = pytest.mark.needs("tmux")

# Counts the interrupts that it has had by the time that it reads a line, then dies of one.
COUNTER = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("ready", os.getpid(), flush=True)
senders = [signal.sigwaitinfo([signal.SIGINT]).si_pid]
print("interrupted", flush=True)
input()
senders += [info.si_pid for info in iter(lambda: signal.sigtimedwait([signal.SIGINT], 0), None)]
print("senders", senders, flush=True)
signal.signal(signal.SIGINT, signal.SIG_DFL)
os.kill(os.getpid(), signal.SIGINT)
signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
"""


@pytest.fixture
def terminal(single):
    return Terminal(single, shell=("bash", "--norc"))


@pytest.mark.parametrize("option", ["", "--cleanup", "--time-limit 1h"])
def test_ctrl_z_fg_and_one_ctrl_c(single, terminal, option):
    (single.folder / "counter.py").write_text(COUNTER)
    terminal.enter(f"gpuset run {option} python3 counter.py")
    job = terminal.shows("ready ").split("ready ")[1].split()[0]
    terminal.press("C-z")
    terminal.shows("Stopped")
    assert process_state(job) == "T" and single.states() == ["leased"]
    terminal.enter("fg")
    single.until(lambda: process_state(job) == "S")
    terminal.press("C-c")
    terminal.shows("interrupted")
    terminal.enter("")
    terminal.shows("senders [0]")
    single.until(lambda: single.states() == ["free"])
    terminal.enter("echo status $?")
    terminal.shows("status 130")


def test_a_waiter_keeps_one_line_current(single, terminal):
    first, second = single.hold(), single.enqueue()
    terminal.enter("gpuset run echo started")
    terminal.shows(f"2nd in line: 0 is yours (job {first.pid})")
    first.finish()
    assert terminal.shows(f"1st in line: 0 is yours (job {second.pid})").count("waiting") == 1
    second.finish()
    assert "waiting" not in terminal.shows("is device 0", "\nstarted")


def test_a_batch_shows_a_bar_with_the_time_left(single, terminal):
    (single.folder / "jobs").write_text("true\nuntil test -e gate; do sleep 0.02; done\n")
    terminal.enter("gpuset batch jobs")
    terminal.shows("[##########          ] 1/2, 1 running, about", "s left")
    terminal.press("C-c")
    assert "[#" not in terminal.shows("1 of 2 passed, 0 failed, 1 not finished", "--resume")


def test_env_typed_without_eval_says_how(single, terminal):
    terminal.enter("gpuset env")
    terminal.shows('eval "$(')
    assert single.states() == ["free"]
