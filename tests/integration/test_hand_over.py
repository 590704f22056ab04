"""A server starts a job of `run --hosts` just as another command is looking at that job."""
import json
import signal

import pytest

from following import await_start, gated, open_gate, spooled
from harness import is_alive
from terminal import Terminal

pytestmark = [pytest.mark.root, pytest.mark.needs("sshd", "ssh", "ip", "strace"),
              pytest.mark.unsanitized]


class WaitingJob:
    """Job "one", which waits for server b, and then runs until its gate is opened."""

    def __init__(self, three):
        self.three = three
        self.holder = three.machines["b"].hold()
        queued = three.gpuset("run", "--hosts", "b", "--detach", "--json", "--name", "one", "--",
                              "sh", "-c", gated(1))
        self.sender = json.loads(queued.stdout)["pid"]

    def hand_over(self):
        self.holder.finish()
        self.three.client.until(lambda: not is_alive(self.sender))

    def stopped_after(self, call, nth, *words):
        """The command, stopped after its nth such call on the job's entry. A close ends a read."""
        three = self.three
        entry, = spooled(three.client)
        trace = three.folder / "trace"
        trace.write_text("")
        command = three.client.spawn(*three.inside, "strace", "-D", "-o", trace, "-P", entry,
                                     "-e", f"inject={call}:signal=STOP:when={nth}",
                                     "gpuset", *words)
        three.client.until(lambda: "stopped by SIGSTOP" in trace.read_text())
        return command

    def state_there(self):
        job, = self.three.machines["b"].json("jobs", "one")["jobs"]
        return job["state"]


@pytest.fixture
def one(three):
    return WaitingJob(three)


@pytest.mark.parametrize("nth", [1, 2])
@pytest.mark.parametrize("words", ["wait one", "run --after one -- true"])
def test_the_result_is_the_servers(three, one, words, nth):
    command = one.stopped_after("close", nth, *words.split())
    one.hand_over()
    command.send_signal(signal.SIGCONT)
    open_gate(three.client)
    assert command.wait() == 0, command.stderr.read()
    assert one.state_there() == "passed"


@pytest.mark.parametrize(("call", "nth"), [("close", 1), ("close", 2), ("close", 3), ("writev", 1)])
def test_kill_ends_it_there(one, call, nth):
    command = one.stopped_after(call, nth, "kill", "--json", "one")
    one.hand_over()
    command.send_signal(signal.SIGCONT)
    assert command.wait() == 0, command.stderr.read()
    assert json.loads(command.stdout.read())["survivors"] == 0
    assert one.state_there() == "cancelled"


def test_its_sender_ends_it_there_once_it_is_marked_as_cancelled(one):
    command = one.stopped_after("writev", 1, "kill", "one")
    one.hand_over()
    assert one.state_there() == "cancelled"
    command.send_signal(signal.SIGCONT)
    assert command.wait() == 0, command.stderr.read()


def test_kill_fails_if_that_server_no_longer_lets_it_in(three, one):
    command = one.stopped_after("close", 3, "kill", "one")
    one.hand_over()
    await_start(three.client, 1)
    (three.folder / "authorized").write_text("")
    command.send_signal(signal.SIGCONT)
    assert "@b'" in command.says("has just started on b, and may still run")
    assert command.wait() == 1
    assert one.state_there() == "running"


@pytest.mark.needs("tmux")
@pytest.mark.parametrize("word", ["one", "--mine"])
@pytest.mark.parametrize(("answer", "status", "state"),
                         [("y", 0, "cancelled"), ("n", 1, "running")])
def test_it_starts_while_kill_asks(three, one, word, answer, status, state):
    terminal = Terminal(three.client, shell=(*three.inside, "sh"))
    terminal.enter(f"gpuset kill {word}; echo status=$?")
    terminal.shows("[y/N]")
    one.hand_over()
    await_start(three.client, 1)
    terminal.enter(answer)
    terminal.shows(f"status={status}")
    assert one.state_there() == state


def test_park_says_where_it_went(one):
    command = one.stopped_after("close", 1, "park", "one")
    one.hand_over()
    command.send_signal(signal.SIGCONT)
    assert "it was sent to a server, as " in command.says("@b")
    assert command.wait() == 1
