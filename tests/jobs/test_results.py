"""A job's result is true, and has its cause. tests/unit/test_step.c has the long waits."""
import json
import os
import signal
import sys
import time

import pytest

from following import await_start, detach, gated, job, jobs, open_gate, read, result_of, write
from harness import ALICE, BOB, WORK, is_alive, process_state
from other_times import date_moved

SHUT_DOWN = """
for process in /proc/[0-9]*; do pids="$pids ${process#/proc/}"; done
for pid in $(printf '%s\\n' $pids | sort $ORDER | grep -vx 1); do
    for signal in TERM CONT HUP; do kill -$signal $pid; done
done 2>/dev/null
touch told
gpuset wait it next sweep
"""


@pytest.mark.root
@pytest.mark.parametrize("order", ["-n", "-rn"])
def test_a_job_that_saves_its_work_at_a_shutdown_is_lost(lab, order):
    """The shell is the init system of a PID namespace. tests/guest has the real one."""
    (lab.folder / "train").write_text(
        "trap 'until test -e told; do sleep 0.02; done; exit 0' TERM HUP\n"
        "echo $0 >>began; while :; do sleep 0.02; done")
    write(lab, ["exec sh train"])
    lab.call("unshare", "--pid", "--kill-child", "--mount-proc", "bash", "-c", """
        gpuset run --detach --name it -- sh train
        gpuset run --detach --name next --after it -- true
        gpuset batch --detach --name sweep jobs
        until test "$(cat began)" = $'train\\ntrain'; do sleep 0.02; done
        """ + SHUT_DOWN, env={"ORDER": order}, status=None)
    assert [job(lab, name)["state"] for name in ("it", "next", "sweep")] == ["lost"] * 3
    assert "shutdown" in job(lab, "it")["cause"]


def test_jobs_says_that_the_command_passed_and_ending_its_leftovers_keeps_that(lab):
    detach(lab, "sleep 600 &", "--name", "train", "--on-end", "echo $GPUSET_STATUS >told")
    detach(lab, "true", "--name", "evaluate", "--after", "train")
    lab.until(lambda: "command passed; waiting for process" in str(job(lab, "train")["note"]))
    assert job(lab, "train")["state"] == "running"
    assert "running, command passed" in lab.gpuset("jobs").stdout
    lab.gpuset("kill", "train")
    lab.gpuset("wait", "train", "evaluate")
    lab.until(lambda: read(lab, "told") == ["0"])


def test_killing_a_leftover_that_is_on_the_card_cancels_the_job(lab):
    detach(lab, "gpuset-sim-job --hold 1h &", "--name", "train")
    lab.until(lambda: lab.json("ps")["processes"] and job(lab, "train")["note"])
    lab.gpuset("kill", "train")
    assert result_of(lab, "train") == "cancelled"


def test_killing_a_leftover_that_computes_on_its_way_to_the_card_cancels_the_job(lab):
    (lab.folder / "train.py").write_text("import time\n"
                                         "while time.process_time() < 0.5: pass\n"
                                         "open('loading', 'w').close()\n"
                                         "while True: pass\n")
    detach(lab, f"{sys.executable} train.py &", "--name", "train")
    detach(lab, "true", "--name", "evaluate", "--after", "train")
    lab.until(lambda: (lab.folder / "loading").exists() and job(lab, "train")["note"])
    lab.gpuset("kill", "train")
    assert [result_of(lab, name) for name in ("train", "evaluate")] == ["cancelled"] * 2


def test_killing_a_server_that_was_busy_only_at_its_start_keeps_the_result(lab):
    (lab.folder / "board.py").write_text("import os, time\n"
                                         "while time.process_time() < 0.4: pass\n"
                                         "time.sleep(4 * time.process_time())\n"
                                         "print(os.getpid(), file=open('pid', 'w'), flush=True)\n"
                                         "time.sleep(600)\n")
    detach(lab, f"{sys.executable} board.py &", "--name", "train")
    lab.until(lambda: read(lab, "pid") and job(lab, "train")["note"])
    lab.until(lambda: process_state(*read(lab, "pid")) == "S")
    lab.gpuset("kill", "train")
    assert result_of(lab, "train") == "passed"


def test_work_that_fails_after_its_launcher_has_passed_fails_the_job(lab):
    detach(lab, f"({gated(1)}; exit 7) &", "--name", "it")
    lab.until(lambda: job(lab, "it")["note"])
    open_gate(lab)
    assert "background" in lab.gpuset("wait", "it", status=7).stderr


@pytest.mark.parametrize("words, is_work", [("node2 train -M 5", True), ("-M -N node2", False)])
def test_ssh_is_waited_for_unless_it_is_a_master(lab, words, is_work):
    source = "#include <unistd.h>\nint main(void) { alarm(600); pause(); }"
    lab.call("cc", "-xc", "-", "-o", "ssh", input=source)
    detach(lab, f"./ssh {words} & echo $! >pid; until grep -q ssh /proc/$!/comm; do :; done",
           "--name", "it")
    if is_work:
        lab.until(lambda: "(ssh)" in str(job(lab, "it")["note"]))
    else:
        lab.gpuset("wait", "it")
    os.kill(int(*read(lab, "pid")), signal.SIGKILL)


def test_a_name_means_the_job_submitted_last_although_the_clock_was_set_back(lab):
    lab.gpuset("run", "--name", "train", "true", env=date_moved(lab, 3600))
    detach(lab, f"{gated(1)}; exit 3", "--name", "train")
    detach(lab, "touch evaluated", "--name", "evaluate", "--after", "train")
    open_gate(lab)
    lab.gpuset("wait", "train", status=3)
    assert result_of(lab, "evaluate") == "cancelled"
    lab.gpuset("wait", "train", status=3)


@pytest.mark.root
def test_a_name_never_means_an_older_pass_because_the_home_is_full(lab):
    (lab.folder / "home").mkdir()
    lab.call("unshare", "--mount", "sh", "-ec", """
        mount -t tmpfs -o size=64k none home; export HOME=$PWD/home
        gpuset run --name train true
        cat /dev/zero >home/all || :
        gpuset run --name train sh -c 'exit 3' "$(printf %09000d 0)" || :
        gpuset wait train""", status=3)


def test_a_name_means_this_folders_job(lab):
    def start(folder):
        (lab.folder / folder).mkdir()
        return lab.sh(f"cd {folder}; gpuset run --detach --name test sleep 600").stdout.split()[0]

    first, second = start("one"), start("two")
    refusal = lab.refusal("kill", "test", status=2)
    assert first in refusal and second in refusal
    lab.sh("cd one; gpuset kill test")
    assert (result_of(lab, first), job(lab, second)["state"]) == ("cancelled", "running")
    lab.gpuset("kill", "test")
    assert result_of(lab, second) == "cancelled"


@pytest.mark.parametrize("output", [">&-", ">/dev/full", "| true"])
def test_a_detached_job_passes_although_its_id_cannot_be_printed(lab, output):
    lab.sh(f"gpuset run --detach --name it -- true {output}", status=None)
    lab.gpuset("wait", "it")


@pytest.mark.root
def test_roots_kill_cancels_a_job_and_says_once_who_and_why(lab):
    detach(lab, "gpuset-sim-job --hold 1h | cat", "--name", "it", user=ALICE)
    process, = lab.until(lambda: lab.json("ps")["processes"])
    lab.gpuset("kill", "--yes", "--reason", "need the card", process["lease"])
    assert result_of(lab, "it", user=ALICE) == "cancelled"
    assert job(lab, "it", user=ALICE)["cause"] == "ended by root: need the card"
    assert lab.gpuset("log", "it", user=ALICE).stdout.count("need the card") == 1


@pytest.mark.parametrize("script, cause", [
    ("kill -KILL $$", "killed by SIGKILL"), ("kill -SEGV $$", "killed by SIGSEGV"),
    ("gpuset-sim-job --mem 20G", "out of GPU memory")])
def test_the_cause_is_in_jobs_and_in_the_logs_last_line(lab, script, cause):
    detach(lab, script, "--name", "it")
    assert result_of(lab, "it") == "failed" and job(lab, "it")["cause"] == cause
    assert cause in lab.gpuset("jobs").stdout
    assert cause in lab.gpuset("log", "it").stdout.splitlines()[-1]


def test_a_job_that_never_got_a_card_says_so(single):
    single.hold()
    detach(single, "true", "--name", "it", "--wait", "1s")
    assert "never got a GPU" in single.gpuset("wait", "it", status=75).stderr
    assert single.gpuset("log", "it").stdout.endswith("never got a GPU\n")


def test_the_peak_is_the_jobs_own_and_ends_its_log(single):
    detach(single, f"{gated(1)}; exec gpuset-sim-job --mem 1G --hold 1h", "--name", "it")
    await_start(single, 1)
    single.intrude(0, "--mem", "5G")
    open_gate(single)
    single.until(lambda: job(single, "it")["peak_memory"])
    single.gpuset("kill", "it")
    single.gpuset("wait", "it", status=None)
    assert 2 ** 30 < job(single, "it")["peak_memory"] < 2 ** 31
    assert single.gpuset("log", "it").stdout.endswith("its peak of GPU memory was 1.5 GiB\n")


@pytest.mark.root
def test_the_history_outlasts_a_new_host_name(lab):
    listed = lab.call("unshare", "--uts", "sh", "-ec", f"""
        hostname gpu1; gpuset run --name done true
        gpuset run --detach --name runs -- sh -c '{gated(1)}' >/dev/null
        hostname gpu1.lab.example; touch gate
        gpuset wait done runs; gpuset jobs --json""").stdout
    assert [entry["host"] for entry in json.loads(listed)["jobs"]] == ["gpu1", "gpu1"]


@pytest.mark.root
def test_a_machine_with_the_same_name_and_home_marks_nothing_as_lost(lab, simulate):
    twin = simulate("lab")
    twin.env["HOME"] = lab.env["HOME"]
    detach(lab, gated(1), "--name", "it")
    await_start(lab, 1)
    assert not jobs(twin)
    open_gate(lab)
    lab.gpuset("wait", "it")


@pytest.mark.root
def test_a_lease_is_written_again_when_the_folders_owner_deletes_it(single):
    single.env["GPUSET_STATE_DIR"] = str(single.folder / "first-come")
    single.gpuset("run", "true", user=ALICE)
    holder = single.hold(user=BOB)
    single.supervisor(0)
    record, = single.state.glob("*.lease")
    single.call("rm", "-f", record, user=ALICE)
    single.until(lambda: list(single.state.glob("*.lease")))
    single.gpuset("run", "--no-wait", "true", user=ALICE, status=75)
    holder.finish()
    assert single.states() == ["free"]


def test_a_job_that_is_stopped_does_not_outrun_its_time_limit(single):
    """The harness's process groups are orphaned, so the job needs a shell with job control."""
    shell = single.spawn("bash", "-c", "set -m; gpuset run --time-limit 2s --grace 1s -- "
                         "sh -c 'echo $$; exec sleep 600' & echo $! >group; exec cat")
    command = int(shell.line())
    os.killpg(int(*single.until(lambda: read(single, "group"))), signal.SIGTSTP)
    single.until(lambda: process_state(command) == "T" or not is_alive(command))
    single.until(lambda: not is_alive(command))
    assert "time limit" in single.until(lambda: job(single, "last")["cause"])
    single.until(lambda: single.states() == ["free"])


def test_a_kernel_that_restarts_leaves_one_reservation(single):
    for _ in range(3):
        single.gpuset("run", "--linger", "10m", "true")
        single.until(lambda: {lease["kind"] for lease in single.json("queue")["leases"]}
                     == {"reservation"})
    single.until(lambda: len(single.json("queue")["leases"]) == 1)


@pytest.mark.root
@pytest.mark.parametrize("launch", ["gpuset run env TOKEN=hush cat", "gpuset batch jobs"])
def test_under_hidepid_a_record_names_only_the_program(single, launch):
    write(single, ["TOKEN=hush env sh -c '" + gated("hush") + "'"])
    single.spawn("unshare", "--mount", "sh", "-c",
                 f"mount -t proc -o hidepid=2 proc /proc && exec {launch}")
    lease, = single.until(lambda: single.json("queue")["leases"])
    assert lease["command"] == "env"
    assert not any("hush" in record.read_text() for record in single.state.glob("*.lease"))
    open_gate(single)


def kept_files(machine):
    homes = (machine.folder / ".local", machine.state)
    return [path for home in homes for path in home.rglob("*") if path.is_file()]


def test_secrets_are_kept_only_until_a_job_has_ended(lab):
    secrets = {"HF_TOKEN": "hush1", "DATABASE": "postgres://alice:hush2@db/x"}
    script = 'echo "$HF_TOKEN $DATABASE $MAX_TOKENS" >>seen; false'
    detach(lab, script, "--name", "it", env={**secrets, "MAX_TOKENS": "7"})
    lab.gpuset("wait", "it", status=1)
    lab.until(lambda: not list(lab.state.glob(".user.*/*.job")))
    assert not any(b"hush" in path.read_bytes() for path in kept_files(lab))

    said = lab.gpuset("rerun", "it", env={"HF_TOKEN": "new"}, status=None).stderr
    assert "DATABASE" in said and "HF_TOKEN" not in said
    lab.gpuset("wait", "it", status=1)
    assert read(lab, "seen") == ["hush1 postgres://alice:hush2@db/x 7", "new  7"]


def test_a_supervisor_is_known_by_its_start_time_and_not_by_its_pid_alone(single):
    bystander = single.spawn("cat")
    holder = single.hold(command=WORK)
    single.kill_supervisor(0)
    record, = single.state.glob("*.lease")
    with record.open("a") as amended:
        amended.write(f"supervisor={bystander.pid}\n")
    single.gpuset("kill", "--grace", "0", holder.pid)
    assert holder.wait() < 0 and bystander.poll() is None


def test_the_debug_log_has_each_processes_events_and_dropped_errors(single):
    detach(single, "exit 3", "--name", "it", env={"GPUSET_DEBUG": "debug.log"})
    single.gpuset("wait", "it", status=3)
    single.gpuset("run", "-g", "7", "true", status=125, env={"GPUSET_DEBUG": "debug.log"})
    logged = (single.folder / "debug.log").read_text()
    for event in ("its claim is won", "event 'granted'", "now leftovers", "exited with status 3",
                  "error: "):
        assert event in logged


def test_since_takes_every_date_that_at_takes(lab):
    lab.gpuset("run", "--name", "it", "true")
    for offset, count in ((-7200, 1), (7200, 0)):
        moment = time.strftime("%Y-%m-%dT%H:%MZ", time.gmtime(time.time() + offset))
        assert len(jobs(lab, "--since", moment)) == count


@pytest.mark.parametrize("way", ["--parkable", "--on-demand"])
def test_killing_a_leftover_that_is_off_the_card_for_now_cancels_the_job(single, way):
    holder = single.hold() if way == "--on-demand" else None
    detach(single, "gpuset-sim-job --steps 9999 &", way, "--name", "it")
    single.until(lambda: "waiting for" in (job(single, "it")["note"] or ""))
    if holder:
        single.until(lambda: single.json("queue")["waiting"])
    else:
        single.until(lambda: single.gpu(0)["processes"])
        single.gpuset("park", "it")
    single.gpuset("kill", "--yes", "it")
    assert result_of(single, "it") == "cancelled"


def test_killing_leftovers_does_not_undo_a_failure_in_the_background(lab):
    detach(lab, "sleep 600 & sleep 600 & echo $! >pid", "--name", "it")
    lab.until(lambda: "waiting for" in (job(lab, "it")["note"] or ""))
    worker = int(*read(lab, "pid"))
    os.kill(worker, signal.SIGKILL)
    lab.until(lambda: not os.path.exists(f"/proc/{worker}"))
    lab.gpuset("wait", "--timeout", "0.2s", "it", status=75)
    lab.gpuset("kill", "--yes", "it")
    assert result_of(lab, "it") == "failed"


def test_a_ctrl_c_that_the_job_ignores_does_not_cancel_it(lab):
    script = lab.spawn("sh", "-c", f"gpuset run --name it -- sh -c '{gated('A')}' & wait")
    await_start(lab, "A")
    os.killpg(script.pid, signal.SIGINT)
    assert script.wait() == -signal.SIGINT
    open_gate(lab)
    assert result_of(lab, "it") == "passed"


def test_after_says_when_its_job_had_passed_already(lab):
    lab.gpuset("run", "--name", "train", "true")
    said = lab.gpuset("run", "--after", "train", "true").stderr
    assert " passed at 20" in said and f", in {lab.folder}," in said
    assert "is an option" in lab.refusal("run", "--name", "--detach", "true")


@pytest.mark.root
@pytest.mark.needs("strace")
@pytest.mark.unsanitized
def test_run_waits_for_a_command_whose_supervisor_dies_just_after_the_fork(single):
    holder = single.hold()
    waiter = single.enqueue("--name", "it", command=("sh", "-c", "echo >ran; exit 3"))
    supervisor = single.call("pgrep", "-o", "-P", waiter.pid).stdout.strip()
    # Its first fork is the command's, since it has a driver's helper already.
    strace = single.spawn("strace", "-o", "trace", "-e", "inject=clone:delay_exit=600s", "-p",
                          supervisor)
    strace.says("attached")
    holder.finish()
    single.until(lambda: read(single, "ran"))
    os.kill(int(supervisor), signal.SIGKILL)
    strace.crash()
    assert waiter.wait() == 3
