"""The supervisor: idleness, what a job leaves behind, --linger, and that no lease depends on it."""
import fcntl
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

from following import await_start, gated, open_gate, read, states
from gpu_processes import children
from harness import HOLD, STUCK, WORK, is_alive, process_state
from library_harness import Caller

CONTAINER = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")


def launcher(script):
    """Its child has none of its descriptors."""
    return (sys.executable, "-c", "import subprocess as s, sys; s.Popen(sys.argv[1], shell=True, "
            "start_new_session=True, stdout=s.DEVNULL, stderr=s.DEVNULL)", script)


def idle_for(machine):
    return [gpu["idle_for"] for gpu in machine.gpus()]


@pytest.mark.unsanitized
def test_idle_leases_and_unused_cards_are_shown(simulate):
    machine = simulate(text="[gpu 0-5]\nmemory = 80G\n[gpu 0]\nutilization = 0")
    machine.patience = 90
    for cards in ("0", "1", "2-5"):
        machine.hold("-g", cards, command=WORK)
    machine.until(lambda: "uses 1 of 4" in machine.gpuset("queue").stdout)
    still, working, wide = machine.gpuset("queue", "--no-header", "-o", "state").stdout.splitlines()
    assert re.fullmatch(r"idle \d+s", still.strip()) and working.strip() == "working"
    assert [seconds >= 30 for seconds in idle_for(machine)] == [True, False, False] + [True] * 3
    rows = machine.gpuset("ls", "--no-header").stdout.splitlines()
    assert ["idle " in row for row in rows[:2]] == [True, False] and "uses 1 of 4" in rows[2]
    machine.change("[gpu 0]\nutilization = 50")
    machine.until(lambda: idle_for(machine)[0] == 0)


def test_a_neighbours_kernels_do_not_count_as_a_leases_own(single):
    single.hold("--share")
    single.hold("--share", command=WORK)
    single.until(lambda: [bool(lease["idle_for"]) for lease in single.json("queue")["leases"]] ==
                 [True, False])


def test_with_no_use_by_process_the_cards_own_counts(simulate):
    machine = simulate("wsl2")
    machine.change("[gpu 0]\nutilization = 50")
    machine.hold("-g", "0")
    machine.until(lambda: idle_for(machine)[0] == 0)
    machine.change("[gpu 0]\nutilization = 0")
    machine.until(lambda: idle_for(machine)[0])


def test_it_is_no_child_of_the_job_holds_no_stream_and_ends_with_the_lease(single):
    for waits in (False, True):
        first = single.hold() if waits else None
        job = single.enqueue() if waits else single.start()
        assert not first or first.finish() == 0
        job.line()
        supervisor = single.supervisor(0)
        single.until(lambda: list(single.state.glob(f".user.*/{job.pid}-*.now")))
        assert children(job.pid) == [] and os.getsid(supervisor) == supervisor
        assert {os.readlink(f"/proc/{supervisor}/fd/{fd}") for fd in range(3)} == {"/dev/null"}
        assert os.readlink(f"/proc/{supervisor}/cwd") == "/"
        job.finish()
        single.until(lambda: not is_alive(supervisor))
        assert not list(single.state.glob("*.lease"))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_no_lease_depends_on_it(single, number):
    job = single.hold()
    waiter = single.enqueue()
    os.kill(single.supervisor(0), number)
    assert single.states() == ["leased"] and not waiter.has_output()
    assert job.finish() == 0 and waiter.line() == "0"
    assert states(single)[0] == "ended"


def test_a_hung_driver_does_not_keep_its_lease(single):
    job = single.hold()
    supervisor = single.supervisor(0)
    single.change("[machine]\ndelay = 1h")
    helper, = single.until(lambda: children(supervisor))
    job.finish()
    single.until(lambda: not list(single.state.glob("*.lease")) and not is_alive(helper))


@pytest.mark.unsanitized
def test_a_subreaper_does_not_get_it_for_a_child(single):
    reaper = "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0); " \
             "os.execvp(sys.argv[1], sys.argv[1:])"
    job = single.spawn(sys.executable, "-c", reaper, "gpuset", "run", *HOLD)
    job.line()
    assert is_alive(single.supervisor(0)) and children(job.pid) == []


@pytest.mark.root
@pytest.mark.unsanitized
def test_a_job_that_is_pid_1_has_no_child_that_it_did_not_start(single):
    code = "import os\ntry: os.wait()\nexcept ChildProcessError: print(os.getpid())"
    assert single.call(*CONTAINER, "gpuset", "run", sys.executable, "-c", code).stdout == "1\n"
    single.call(*CONTAINER, "gpuset", "run", "--cleanup", "true")
    assert single.states() == ["free"]


@pytest.mark.parametrize("way", ["a launcher", "a shell"])
def test_what_is_left_behind_keeps_the_lease(single, way):
    words = {"a launcher": ("gpuset", "run", *launcher(gated(1))),
             "a shell": ("sh", "-c", 'eval "$(gpuset env)"; nohup sh -c "$0" >/dev/null 2>&1 &',
                         gated(1))}
    single.call("sh", "-c", '"$@" 2>>said', "sh", *words[way])
    assert "left behind" in single.refusal("run", "--no-wait", "true", status=75)
    single.until(lambda: "gpuset kill" in "".join(read(single, "said")))
    waiter = single.enqueue()
    open_gate(single)
    assert waiter.line() == "0" and read(single, "done") == ["1"]


def test_a_subshell_keeps_the_lease_of_a_shell_that_ends_before_its_supervisor_starts(single):
    os.mkfifo(single.folder / "pipe")
    for _ in range(10):
        single.sh('eval "$(gpuset env)"; (read line <pipe) >/dev/null 2>&1 &')
        try:
            assert "left behind" in single.refusal("run", "--no-wait", "true", status=75)
        finally:
            (single.folder / "pipe").write_text("\n")
        single.until(lambda: single.states() == ["free"])


def test_a_leftover_is_not_missed_in_the_middle_of_an_exec(single):
    (single.folder / "again").write_text("test -e gate -o ! -e machine.ini || exec sh again")
    for _ in range(30):
        single.gpuset("run", *launcher("exec sh again"))
        assert single.states() == ["leased"]
        open_gate(single)
        single.until(lambda: single.states() == ["free"])
        (single.folder / "gate").unlink()


@pytest.mark.unsanitized
def test_a_leftover_that_is_off_the_card_and_the_processor_lets_go(lab):
    lab.patience = 150
    lab.gpuset("run", "-g", "0", *launcher("exec gpuset-sim-job --hold 200s"))
    lab.gpuset("run", "-g", "1", *launcher("echo $$ >pid; exec sleep 200"))
    assert lab.states()[:2] == ["leased", "leased"]
    lab.until(lambda: not list(lab.state.glob("*.lease"))[1:])
    assert lab.states()[:2] == ["leased", "free"]
    os.kill(int(read(lab, "pid")[0]), signal.SIGKILL)
    lab.gpuset("kill", "-y", lab.gpu(0)["leases"][0]["id"])


@pytest.mark.needs("strace")
@pytest.mark.unsanitized
def test_the_next_launchs_helper_has_its_name_before_it_has_run(single):
    """Else it looks like a fork that the script's previous job has left behind."""
    single.call("strace", "-f", "--decode-pids=comm", "-o", "trace", "gpuset", "run", "true")
    calls = re.findall(r"^(\d+)<(.*?)> +(.*)", (single.folder / "trace").read_text(), re.M)
    helper = next(pid for pid, _, call in calls if re.match(r'execve.*"gpuset-supervisor"', call))
    assert next(name for pid, name, _ in calls if pid == helper) == "gpuset-driver"


@pytest.mark.root
@pytest.mark.needs("strace")
@pytest.mark.unsanitized
def test_a_process_that_turns_out_to_be_a_supervisor_is_no_leftover(single):
    """A nested lease's supervisor can finish its exec between the reading of its command line and
    that of its variables. Here `exe` plays that supervisor, and strace holds up the second
    reading."""
    shutil.copy("/bin/bash", single.folder / "exe")
    os.mkfifo(single.folder / "go")
    job = single.hold(command=("sh", "-c", '"$@"; echo; exec cat', "sh", *launcher(
        "exec ./exe -c 'echo $$ >pid; read <go; exec -a gpuset-supervisor ./exe -c \"read <go\"'")))
    nested = int(single.until(lambda: read(single, "pid"))[0])
    record, = single.state.glob("*.lease")
    supervisor, trace = single.supervisor(0), single.folder / "trace"
    strace = single.spawn("strace", "-p", supervisor, "-o", trace, "-P", f"/proc/{nested}/environ",
                          "-e", "inject=openat:delay_enter=600s")
    strace.says("attached")
    try:
        with record.open() as text:
            job.finish()
            single.until(lambda: "environ" in trace.read_text())
            (single.folder / "go").write_text("")
            words = Path(f"/proc/{nested}/cmdline")
            single.until(lambda: "gpuset-supervisor\0" in words.read_text())
            strace.crash()
            single.until(lambda: not is_alive(supervisor))
            assert f"awaited={nested}\n" not in text.read()
    finally:
        os.kill(nested, signal.SIGKILL)


@pytest.mark.needs("ssh-agent")
def test_an_agent_does_not_keep_the_lease(single):
    said = single.gpuset("run", "ssh-agent", "-a", "agent").stdout
    agent = int(re.search(r"PID=(\d+)", said)[1])
    try:
        single.until(lambda: single.states() == ["free"])
        assert is_alive(agent)
    finally:
        os.kill(agent, signal.SIGKILL)


@pytest.mark.parametrize("loses", ["its command", "its supervisor"])
def test_a_time_limit_outlasts(single, loses):
    script = "sleep 1000 >/dev/null 2>&1 & echo $!" + ("; wait" * (loses == "its supervisor"))
    job = single.hold("--time-limit", "2s", command=("sh", "-c", script))
    if loses == "its supervisor":
        job.crash()
    single.until(lambda: not is_alive(int(job.gpus)) and single.states() == ["free"])
    assert single.gpuset("wait", "last", status=None).returncode != 0


@pytest.mark.root
def test_a_time_limit_spares_a_process_that_cannot_be_told_from_a_leftover(single):
    single.be_alone()
    job = single.hold("--time-limit", "5s", command=("sh", "-c", "sleep 1000 & echo $!; wait"))
    other = single.spawn(*STUCK, "600", "sh", "-c", "echo stuck; exec cat")
    assert other.line() == "stuck"
    job.crash()
    single.until(lambda: not is_alive(int(job.gpus)))
    assert other.finish() == 0
    single.until(lambda: single.states() == ["free"])


def test_a_process_that_only_waits_for_its_vfork_is_no_leftover(single):
    """On a busy machine, a shell's loop does that for much of its time."""
    os.mkfifo(single.folder / "pipe")
    job = single.hold()
    other = single.spawn("/usr/bin/python3", "-c", """import os; os.posix_spawn(
        "/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "pipe", 0, 0)])""")
    # Python is in state D before it has a child too, while it reads its modules from the disk.
    single.until(lambda: children(other.pid) and process_state(other.pid) == "D")
    job.finish()
    single.await_no_lease()
    assert process_state(other.pid) == "D"


def test_each_job_of_a_loop_keeps_its_card_while_there_is_another(lab):
    shell = lab.spawn("bash", "-c", """for i in 1 2 3 4 5; do
        eval "$(gpuset env -q)"; echo $GPUSET_GPUS; sleep 1000 & done; echo all; wait""")
    assert sorted(shell.line() for _ in range(4)) == ["0", "1", "2", "3"]
    assert shell.line() == "0" and shell.line() == "all" and lab.states() == ["leased"] * 4
    assert "loses its lease" in shell.says("no other GPU")


@pytest.mark.needs("tmux")
def test_a_running_tmux_server_is_refused(lab):
    tmux = ("tmux", "-S", lab.folder / "tmux")
    lab.spawn(*tmux, "-f", "/dev/null", "-D")
    lab.until(lambda: lab.call(*tmux, "show", "-s", status=None).stdout)
    assert "tmux new -d 'gpuset run" in lab.refusal("run", *tmux, "new", "-d", "true")
    assert "tmux" not in lab.gpuset("run", "tmux", "-S", "none", "-V").stderr


def test_linger_keeps_the_card_for_its_user_and_then_lets_go(single):
    job = single.hold("--linger", "8s")
    job.finish()
    single.until(lambda: [(lease["kind"], lease["gpus"]) for lease in
                          single.json("queue")["leases"]] == [("reservation", [0])])
    single.until(lambda: single.states() == ["free"])
    single.be_ordinary()
    single.configure("max_reserve = 1h")
    assert "max_reserve" in single.refusal("run", "--linger", "2h", "true")


@pytest.mark.unsanitized
def test_a_lease_of_the_library_is_watched(single):
    call = Caller(single)
    call("acquire 0")
    supervisor = single.supervisor(0)
    single.until(lambda: idle_for(single)[0])
    assert children(call.job.pid) == [] and states(single) == ["running"]
    call("release 0")
    single.until(lambda: not is_alive(supervisor))
    assert states(single) == ["ended"] and single.json("usage")["usage"][0]["held"] >= 1


def test_killing_a_lease_spares_its_supervisor_until_the_end_is_recorded(single):
    single.start(command=("sh", "-c", gated(1)))
    await_start(single, 1)
    supervisor = single.supervisor(0)
    assert str(supervisor) not in single.gpuset("kill", "-y", "last").stdout.split()
    single.until(lambda: not Path(f"/proc/{supervisor}/fd/0").exists())
    assert states(single) == ["cancelled"] and single.json("usage")["usage"]


WAITS = "waiting for the supervisor"


def forge_ended_job(machine, is_claim=False):
    """The open and locked record of a job that has ended, whose living supervisor never says so."""
    machine.hold("-g", "0")
    machine.supervisor(0)
    original, = machine.state.glob(f"{machine.gpu(0)['leases'][0]['id']}.*.lease")
    text = original.read_text() + "id=1-fergedd\nstart=1\n"
    record = open(machine.state / "draft", "w")
    fcntl.flock(record, fcntl.LOCK_EX)
    record.write(text.replace("confirmed=1\n", "") if is_claim else text)
    record.flush()
    os.rename(record.name, machine.state / "1-fergedd.0.lease")
    return record


@pytest.mark.parametrize("is_claim", [False, True])
def test_a_reader_waits_for_the_end_of_a_lease_but_not_of_a_claim(single, is_claim):
    """The supervisor of a killed caller reads the folder while its claim is there."""
    log = single.folder / "debug"
    with forge_ended_job(single, is_claim):
        assert "1-fergedd" in single.gpuset("queue", "--json", env={"GPUSET_DEBUG": log}).stdout
    assert (WAITS in log.read_text()) != is_claim


def test_a_supervisor_waits_for_no_supervisor(lab):
    """It could be its own job that has just ended, and every other reader would wait with it."""
    log = lab.folder / "debug"
    job = lab.hold("-g", "1", "--linger", "1m", env={"GPUSET_DEBUG": log})
    with forge_ended_job(lab):
        job.finish()  # the supervisor then reads the folder, for earlier reservations
        lab.until(lambda: ": result " in log.read_text())
    assert WAITS not in log.read_text().partition(": result ")[0]
    assert "reservation" in [lease["kind"] for lease in lab.json("queue")["leases"]]
