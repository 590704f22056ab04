"""kill. A simulated machine lists only processes that its test made, so no other is selected."""
import os
import signal

import pytest

from harness import ALICE, BOB, WORK, is_alive, process_state
from gpu_processes import MONITOR_WORDS, children, orphan, stubborn
from terminal import Terminal


def shown(done):
    """The PIDs in the table that kill prints first."""
    return [int(line.split()[0]) for line in done.stdout.splitlines() if line.split()[0].isdigit()]


def test_a_pid_is_ended_with_its_workers_and_the_memory_is_counted(lab):
    job, other = lab.intrude(1, "--mem", "4G", "--workers", "2"), lab.intrude(1)
    family = [job.pid, *children(job.pid)]
    done = lab.gpuset("kill", job.pid)
    assert shown(done) == family and not any(map(is_alive, family))
    assert done.stdout.endswith("Ended 3 processes.\n"
                                "GPU 1: 4.5 GiB came back, and 518 MiB is in use now.\n")
    assert job.wait() == -signal.SIGTERM and other.poll() is None


def test_kill_follows_term_after_the_grace_period(lab):
    job = stubborn(lab)
    assert "1 ignored SIGTERM" in lab.gpuset("kill", "--grace", "0.1s", job.pid).stdout
    assert job.wait() == -signal.SIGKILL and set(lab.states()) == {"free"}


def test_a_stopped_job_gets_to_handle_term(lab):
    job = lab.intrude(0)
    os.kill(job.pid, signal.SIGSTOP)
    lab.until(lambda: process_state(job.pid) == "T")
    lab.gpuset("kill", job.pid)
    assert job.wait() == -signal.SIGTERM


def test_lease_ids_name_jobs_and_waiters(single):
    script = single.hold(command=("sh", "-c", "gpuset-sim-job --wait; touch next-step"))
    [worker] = children(script.pid)
    waiter = single.enqueue()
    queue = single.json("queue")
    assert shown(single.gpuset("kill", queue["waiting"][0]["id"])) == [waiter.pid]
    assert script.poll() is None
    assert shown(single.gpuset("kill", queue["leases"][0]["id"])) == [script.pid, worker]
    assert single.states() == ["free"] and not (single.folder / "next-step").exists()


def test_a_shells_lease_loses_its_jobs_and_not_the_shell(lab):
    shell = lab.spawn("sh", "-c", 'eval "$(gpuset env -g 1)"; gpuset-sim-job --wait; echo on; cat')
    shell.line()
    lab.gpuset("kill", "--mine", "--yes")
    assert shell.line() == "on" and lab.gpu(1)["state"] == "leased"


def test_a_selection_needs_yes_without_a_terminal(lab):
    job, elsewhere = lab.intrude(2), lab.intrude(3)
    assert "add --yes" in lab.gpuset("kill", "-g", "2", status=2).stderr
    assert shown(lab.gpuset("kill", "--mine", "--dry-run")) == [job.pid, elsewhere.pid]
    assert job.poll() is None
    assert shown(lab.gpuset("kill", "-g", "2", "--yes")) == [job.pid]
    assert lab.states() == ["free", "free", "free", "busy"]


@pytest.mark.needs("tmux")
def test_it_asks_on_a_terminal(lab):
    job, terminal = lab.intrude(0), Terminal(lab)
    terminal.enter("gpuset kill --mine")
    terminal.shows(str(job.pid), "End 1 process? [y/N]")
    terminal.enter("")
    terminal.shows("nothing was ended")
    assert job.poll() is None
    terminal.enter("gpuset kill --mine")
    terminal.until(lambda screen: screen.count("[y/N]") == 2)
    terminal.enter("y")
    terminal.shows("518 MiB came back")


@pytest.mark.unsanitized
def test_orphans_go_and_a_monitor_and_living_jobs_stay(lab):
    monitor, living = lab.spawn(*MONITOR_WORDS), lab.intrude(1, "--workers", "1")
    monitor.line()
    _, workers = orphan(lab, 0)
    assert lab.gpu(0)["state"] == "busy"
    done = lab.gpuset("kill", "--orphans", "--yes")
    assert shown(done) == workers and "GPU 0: 4.5 GiB came back" in done.stdout
    assert lab.states() == ["free", "busy", "free", "free"]
    assert monitor.poll() is None and len(children(living.pid)) == 1
    assert "not on a GPU" in lab.refusal("kill", monitor.pid, status=1)


@pytest.mark.unsanitized
def test_a_monitor_inside_a_lease_is_spared(lab):
    job = lab.hold(command=("sh", "-c", 'exec 3<&0; "$@" <&3 & wait', "sh", *MONITOR_WORDS))
    [monitor] = children(job.pid)
    assert shown(lab.gpuset("kill", "--mine", "--yes")) == [job.pid] and is_alive(monitor)


def test_the_desktop_and_an_mps_server_are_never_signalled(simulate):
    machine = simulate("desktop", "[gpu 1]\nresident = compute nvidia-cuda-mps-server 66M")
    services = [process["pid"] for process in machine.json("ps")["processes"]]
    assert "nothing to end" in machine.gpuset("kill", "-g", "0,1", "--yes").stderr
    for pid in services:
        assert "never ends" in machine.refusal("kill", pid, status=1)
    assert len(services) == 5 and all(map(is_alive, services))


def test_a_pid_of_another_namespace_or_a_reused_one_is_never_signalled(lab):
    bystander = lab.spawn("cat")
    lab.change(f"[gpu 0]\nphantom = compute {bystander.pid} 2G")
    assert "another PID namespace" in lab.refusal("kill", bystander.pid, status=1)
    assert "nothing to end" in lab.gpuset("kill", "-g", "0", "--yes").stderr
    assert bystander.poll() is None


@pytest.mark.root
@pytest.mark.unsanitized
def test_a_pid_that_is_reused_during_the_question_is_never_signalled(lab):
    # In a PID namespace of its own, where the next PID can be chosen.
    (lab.folder / "reuse.py").write_text("""
import os, pty, subprocess as sp
job = sp.Popen(["gpuset-sim-job", "--wait"], stdin=sp.PIPE, stdout=sp.PIPE)
job.stdout.readline()
ours, theirs = pty.openpty()
kill = sp.Popen(["gpuset", "kill", str(job.pid)], stdin=theirs, stdout=sp.DEVNULL, stderr=sp.PIPE)
assert kill.stderr.read(5) == b"End 1"
job.communicate()
os.system("sleep 0.02")  # start times are counted in ticks of 10 ms
open("/proc/sys/kernel/ns_last_pid", "w").write(str(job.pid - 1))
heir = sp.Popen(["cat"], stdin=sp.PIPE)
os.write(ours, b"y\\n")
kill.wait()
print(heir.pid == job.pid, heir.poll())
""")
    assert lab.call("unshare", "-pf", "--mount-proc", "python3", "reuse.py").stdout == "True None\n"


@pytest.mark.root
@pytest.mark.unsanitized
def test_a_process_that_survives_sigkill_is_reported(lab):
    # Nothing can kill the first process of a PID namespace from inside it.
    container = lab.spawn("unshare", "-pf", "--mount-proc", *WORK)
    container.line()
    [first] = children(container.pid)
    done = lab.call("nsenter", "-t", first, "-p", "-m", "gpuset", "kill", "--grace", "0", "1",
                    status=1)
    assert "survived SIGKILL" in done.stderr and "an administrator is needed" in done.stderr
    assert "still holds memory" in done.stderr and is_alive(first)


@pytest.mark.root
def test_root_reaches_other_users_only_by_name_or_with_all_users(lab):
    alices, bobs = lab.hold(command=WORK, user=ALICE), lab.hold(command=WORK, user=BOB)
    assert "add --all-users" in lab.gpuset("kill", "-g", "0-3", "--yes").stderr
    assert "nothing to end" in lab.gpuset("kill", "--mine", "--yes").stderr
    assert shown(lab.gpuset("kill", alices.pid)) == [alices.pid]
    assert shown(lab.gpuset("kill", "-g", "0-3", "--all-users", "--yes")) == [bobs.pid]


@pytest.mark.root
def test_users_reach_only_their_own(single):
    alices, bobs = single.hold(command=WORK, user=ALICE), single.enqueue(user=BOB)
    assert f"belongs to {ALICE}" in single.refusal("kill", bobs.pid, alices.pid, user=BOB, status=1)
    assert "for root" in single.refusal("kill", "--orphans", "--all-users", user=BOB, status=2)
    assert bobs.poll() is None
    assert shown(single.gpuset("kill", "--mine", "--yes", user=BOB)) == [bobs.pid]
    assert alices.poll() is None


def test_a_job_can_be_ended_while_the_driver_hangs(lab):
    job = lab.hold()
    lab.change("[machine]\ndelay = 1h")
    done = lab.gpuset("kill", job.pid, env={"GPUSET_DRIVER_TIMEOUT": "0.2s"})
    assert "going by the leases alone" in done.stderr and job.wait() == -signal.SIGTERM


@pytest.mark.parametrize("words, status, cause", [
    ([], 2, "nothing to end"), (["1", "--mine"], 2, "twice"), (["python"], 2, "neither a PID"),
    (["0"], 2, "neither a PID"), (["--", "-1"], 2, "neither a PID"),
    (["--mine", "--grace", "soon"], 2, "--grace"), (["12-abcdefg"], 1, "no lease"),
    (["-g", "9"], 1, "no GPU 9")])
def test_bad_input(lab, words, status, cause):
    assert cause in lab.refusal("kill", "--dry-run", *words, status=status)


def test_orphans_of_another_simulated_machine_are_left_alone(simulate):
    ours, theirs = simulate("lab"), simulate("lab")
    (_, spared), (_, ended) = orphan(theirs, 0), orphan(ours, 0)
    assert [process["pid"] for process in ours.json("ps")["processes"]] == ended
    assert shown(ours.gpuset("kill", "--orphans", "--yes")) == ended
    assert all(map(is_alive, spared))
