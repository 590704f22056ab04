"""Ending a job ends the one that was meant, all of it, and is recorded as that."""
import signal

import pytest

from following import await_start, detach, gated, job, open_gate, read, states, write
from harness import is_alive
from terminal import Terminal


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


@pytest.mark.parametrize("mem", [None, "1G"])
def test_mine_ends_a_script_that_takes_its_cards_on_demand(lab, mem):
    detach(lab, f"{gated(1, mem)}; {gated(2)}", "--on-demand", "--name", "it")
    await_start(lab, 1)
    lab.until(lambda: not mem or lab.json("ps")["processes"])
    lab.gpuset("kill", "--mine", "--yes")
    assert states(lab, "it") == ["cancelled"] and read(lab, "began") == ["1"]


def test_mine_ends_a_batch_that_has_not_yet_asked_for_a_card(lab):
    write(lab, [f"DATA=$({gated(1)})", gated(2)])
    batch = lab.json("batch", "--detach", "jobs")
    await_start(lab, 1)
    lab.gpuset("kill", "--mine", "--yes")
    lab.until(lambda: not is_alive(batch["pid"]))
    assert read(lab, "began") == ["1"]


@pytest.mark.parametrize("selection", ["--orphans", "--unleased", "--idle 1s", "-g 0,1,2,3"])
def test_a_narrower_selection_spares_a_job_that_holds_no_card(lab, selection):
    detach(lab, gated(1), "--on-demand", "--name", "it")
    await_start(lab, 1)
    assert "nothing to end" in lab.gpuset("kill", "--mine", "--yes", *selection.split()).stderr
    assert states(lab, "it") == ["running"]


@pytest.mark.parametrize("options", [[], ["--on-demand"]])
def test_mine_spares_the_job_that_it_runs_in(lab, options):
    detach(lab, gated(1), "--name", "other")
    await_start(lab, 1)
    script = "sleep 1000 & gpuset kill --mine --yes && kill $!; wait $!; test $? = 143"
    done = lab.gpuset("run", *options, "--name", "own", "--", "sh", "-c", script)
    assert "sleep 1000" not in done.stdout
    assert states(lab, "other") == ["cancelled"] and states(lab, "own") == ["passed"]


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


FORKING = "for n in $(seq 400); do sleep 600 & echo $! >>began; sleep 0.001; done; wait"


@pytest.mark.parametrize("options", [(), ("--name", "it")])
def test_a_process_that_is_being_forked_gets_sigterm_too(lab, options):
    lab.start(*options, command=("sh", "-c", FORKING))
    lab.until(lambda: len(read(lab, "began")) > 20)
    lab.gpuset("kill", "--yes", "--grace", "1h", "last")
    assert not any(map(is_alive, read(lab, "began"))) and lab.states() == ["free"] * 4


@pytest.mark.parametrize("options", [(), ("--name", "it")])
def test_what_a_handler_starts_to_save_the_work_has_the_grace(lab, options):
    saving = f"trap 'sh -c \"{gated('save')}\" & exit' TERM; echo A >>began; sleep 600 & wait"
    running = lab.start(*options, command=("sh", "-c", saving))
    await_start(lab, "A")
    kill = lab.spawn("gpuset", "kill", "--yes", "--grace", "1h", "last")
    await_start(lab, "save")
    lab.until(lambda: options or running.poll() is not None)
    lab.gpuset("wait", "--timeout", "0.3s", "last", status=75)
    assert kill.poll() is None
    open_gate(lab)
    assert kill.wait() == 0 and read(lab, "done") == ["save"]


@pytest.mark.needs("tmux")
def test_what_a_job_starts_while_kill_asks_is_ended_too(lab):
    lab.start(command=("sh", "-c", f"{gated('A')}; sh -c 'echo $$ >>pid; exec sleep 600'; true"))
    await_start(lab, "A")
    terminal = Terminal(lab)
    terminal.enter("gpuset kill last")
    terminal.shows("[y/N]")
    open_gate(lab)
    lab.until(lambda: read(lab, "pid"))
    terminal.enter("y")
    terminal.shows("Ended")
    assert not is_alive(*read(lab, "pid"))
    lab.until(lambda: states(lab) == ["cancelled"])
