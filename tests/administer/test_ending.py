"""ps and kill by user, lease and idleness. A simulated machine has only this test's processes."""
import json
import signal
from pathlib import Path

import pytest

from harness import ALICE, BOB, WORK
from terminal import Terminal

pytestmark = pytest.mark.root


def listed(machine, *words):
    return {process["pid"] for process in machine.json("ps", *words)["processes"]}


def test_an_intruder_is_ended_without_the_rightful_holder(department):
    holder = department.hold("-g", "1", command=WORK, user=ALICE)
    intruder, elsewhere = department.intrude(1, user=BOB), department.intrude(2, user=BOB)
    assert listed(department, "--unleased") == listed(department, "--user", "bob") == \
        {intruder.pid, elsewhere.pid}
    assert listed(department, "--user", ALICE) == {holder.pid}
    assert "only root" in department.refusal("kill", "--user", "bob", "-y", user=ALICE, status=1)
    assert "no user" in department.refusal("kill", "--user", "bbo", "-y", status=2)
    department.gpuset("kill", "--unleased", "-g", "1", "--all-users", "-y", "--reason",
                      "it is\nhers")
    assert intruder.wait() == -signal.SIGTERM and holder.poll() is elsewhere.poll() is None
    assert "root is ending this job: it is" in intruder.says("hers")


def test_only_what_is_idle_is_ended_and_its_log_says_why(department):
    department.change("[gpu 0]\nutilization = 0")
    idle = json.loads(department.gpuset("run", "-g", "0", "--detach", "--json", "gpuset-sim-job",
                                        "--hold", "2m", user=BOB).stdout)
    working, waiter = department.hold("-g", "1", command=WORK, user=BOB), \
        department.enqueue("-g", "1", user=BOB)
    department.until(lambda: listed(department, "--idle", "2s"))
    assert listed(department, "--idle", "1h") == set()
    department.gpuset("kill", "--user", "bob", "--idle", "2s", "--reason", "since Friday", "-y")
    assert Path(idle["log"]).read_text().count("since Friday") == 1
    assert listed(department) == {working.pid} and waiter.poll() is None


@pytest.mark.needs("tmux")
def test_the_reason_reaches_a_terminal(department):
    terminal = Terminal(department, width=120, user=ALICE)
    terminal.enter("gpuset run gpuset-sim-job --wait")
    department.until(lambda: listed(department))
    department.gpuset("kill", "--user", "alice", "--reason", "the room is flooding", "-y")
    terminal.shows("the room is flooding")


def test_root_is_told_of_an_owner_that_it_cannot_reach(department):
    department.spawn("sh", "-c", "exec gpuset-sim-job --wait 2>/dev/null", user=BOB).line()
    assert "yourself" in department.gpuset("kill", "--user", "bob", "--reason", "x", "-y").stderr
