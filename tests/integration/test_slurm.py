"""Inside a real Slurm's jobs, and batch --slurm."""
import json
import os
import shlex
import signal
from collections import Counter

import pytest

from cluster import MPI_PROGRAMS, MPIS, SLURM_PROGRAMS, Cluster, compile_program, read_reports

GATED = "echo {0} >>began; until test -e gate{0} -o -e gate; do sleep 0.05; done; echo {0} >>done"


def real_slurm(test):
    return pytest.mark.root(pytest.mark.needs(*SLURM_PROGRAMS)(test))


@pytest.fixture
def start(simulate):
    clusters = []
    yield lambda **options: clusters.append(Cluster(simulate, **options)) or clusters[-1]
    for cluster in clusters:
        cluster.close()


def write(place, lines):
    (place.folder / "jobs").write_text("".join(f"{line}\n" for line in lines))


def read(place, name):
    file = place.folder / name
    return file.read_text().splitlines() if file.exists() else []


def ends(cluster):
    whole = (line for line in read(cluster, "jobs.logs/journal.jsonl") if line.endswith("}"))
    return [event for event in map(json.loads, whole) if event["event"] == "end"]


@real_slurm
@pytest.mark.unsanitized
@pytest.mark.needs(*MPI_PROGRAMS)
@pytest.mark.parametrize("mpi", MPIS, ids=lambda mpi: mpi.name)
def test_an_mpi_program_under_srun_and_under_mpirun_in_sbatch(start, programs, mpi):
    cluster = start()
    app = compile_program(programs, mpi)

    def srun(*words):
        done = cluster.call("srun", mpi.srun, "-K", "-N2", "--gres=gpu:4", *words, app)
        return read_reports(done.stdout, cluster.cards)[0]

    assert srun("-n4", "--ntasks-per-node=2", "gpuset", "rank", "-g", "2") == \
        ["n1:2", "n1:2", "n2:2", "n2:2"]
    for node in (cluster.n1, cluster.n2):
        node.change("[gpu 0-3]\nmode = exclusive_process")
        node.intrude(0)
    assert srun("-n4", "gpuset", "rank", "--exclude", "0") == \
        ["n1:1", "n1:2", "n1:3", "n2:1"]

    # Another job has the first card of n1, so the nodes' masks differ.
    cluster.n2.end_jobs()
    cluster.spawn("srun", "-w", "n1", "--gres=gpu:1", "sh", "-c", "echo; exec sleep 600").line()
    mpirun = shlex.join(mpi.mpirun) + " -n 4 gpuset"
    cluster.call("sbatch", "-N2", "--ntasks-per-node=2", "--gres=gpu:2", "-o", "err", "--wrap",
                 f"{mpirun} rank {app} >rank; {mpirun} run {app} >run")
    cluster.n1.until(lambda: len(cluster.queue()) == 1)
    ranked, run = (read_reports((cluster.folder / name).read_text(), cluster.cards)[0]
                   for name in ("rank", "run"))
    assert ranked == sorted(run) == ["n1:1", "n1:2", "n2:0", "n2:1"], read(cluster, "err")


@real_slurm
def test_commands_keep_to_the_grant(start):
    cluster = start(text="[gpu 0-3]\nmode = exclusive_process")
    cluster.spawn("srun", "-w", "n1", "--gres=gpu:1", "sh", "-c", "echo; exec sleep 600").line()
    write(cluster, ["echo $GPUSET_GPUS >>batched"] * 6)
    script = """
        gpuset run -n all printenv GPUSET_GPUS
        gpuset run -g 3 true || gpuset run --ignore-mask true || gpuset reserve -n 3 --for 1m
        echo $?; gpuset batch jobs; eval "$(gpuset env -g cuda:1)"; echo $GPUSET_GPUS"""

    def srun(*words, **options):
        return cluster.call("srun", "-w", "n1", *words, **options)

    assert srun("--gres=gpu:2", "sh", "-c", script).stdout.split() == ["1,2", "125", "2"]
    assert set(read(cluster, "batched")) <= {"1", "2"} and len(read(cluster, "batched")) == 6
    assert "no GPU" in srun("gpuset", "run", "true", status=125).stderr
    show = ("gpuset", "rank", "sh", "-c", "echo $SLURM_LOCALID:$GPUSET_GPUS:$CUDA_VISIBLE_DEVICES")
    assert sorted(srun("-n3", "--gpus-per-task=1", *show).stdout.split()) == \
        ["0:1:1", "1:2:2", "2:3:3"]
    crowded = srun("-n3", "--gres=gpu:2", *show, status=125)
    assert crowded.stdout == "" and "--mps" in crowded.stderr


@real_slurm
def test_a_batch_runs_on_both_nodes_is_interrupted_and_resumes(start):
    cluster = start()
    write(cluster, [f"gpuset-sim-job; {GATED.format(i)}" for i in range(1, 13)])
    for line in (1, 2):
        (cluster.folder / f"gate{line}").touch()
    batch = cluster.spawn("gpuset", "batch", "--slurm", "jobs")
    cluster.n1.until(lambda: len(read(cluster, "began")) == 10)
    batch.send_signal(signal.SIGINT)
    assert "2 of 12 passed, 0 failed, 10 not finished" in batch.says(" passed")
    assert batch.wait() == -signal.SIGINT and cluster.queue() == []
    assert Counter(end["interrupted"] for end in ends(cluster)) == {False: 2, True: 8}
    assert "--resume" in cluster.call("gpuset", "batch", "--slurm", "jobs", status=2).stderr

    (cluster.folder / "gate").touch()
    done = cluster.call("gpuset", "batch", "--slurm", "--resume", "jobs")
    assert "12 of 12 passed" in done.stderr and done.stdout == ""
    assert sorted(map(int, read(cluster, "done"))) == list(range(1, 13))
    assert {end["host"] for end in ends(cluster)} == {"n1", "n2"}
    for end in ends(cluster):
        uuid = read(cluster, f"jobs.logs/{end['log']}")[0].split()[0]
        assert cluster.cards[uuid[4:].replace("-", "")] == f"{end['host']}:{end['gpus']}"
    assert not (cluster.folder / "jobs.logs/.slurm").exists()


@real_slurm
def test_more_lines_than_an_array_may_have_with_failures_and_retries(start):
    cluster = start(settings="MaxArraySize=3")
    write(cluster, ["echo $GPUSET_LINE $GPUSET_COUNT >>done"] * 4 +
          ["echo oops; exit 3", "mkdir tried && exit 1; true"])
    done = cluster.call("gpuset", "batch", "--slurm", "-n", "2", "--model", "gtx", "--retries", "1",
                        "jobs", status=1)
    assert sorted(read(cluster, "done")) == [f"{line} 2" for line in range(1, 5)]
    assert "5 of 6 passed, 1 failed" in done.stderr
    assert "line 5, status 3: jobs.logs/5.2.log" in done.stderr
    assert read(cluster, "jobs.logs/5.2.log") == ["oops"]
    assert sorted((end["attempt"], end["status"]) for end in ends(cluster) if end["line"] == 6) == \
        [(1, 1), (2, 0)]


@real_slurm
def test_a_task_isolates_its_line_as_a_local_batch_does(start):
    cluster = start()
    write(cluster, ["env -u CUDA_VISIBLE_DEVICES gpuset-sim-job --list >seen; echo $GPUSET_UUIDS"])
    cluster.call("gpuset", "batch", "--slurm", "--hide", "jobs")
    assert [line.split()[0] for line in read(cluster, "seen")] == read(cluster, "jobs.logs/1.log")


@real_slurm
def test_the_array_outlives_a_killed_batch_and_no_line_runs_twice(start):
    cluster = start()
    write(cluster, [GATED.format(i) for i in range(1, 4)])
    batch = cluster.spawn("gpuset", "batch", "--slurm", "-j", "2", "--note", "a sweep",
                          "--time-limit", "1h", "jobs", "--", "--cpus-per-task", "2")
    cluster.n1.until(lambda: len(read(cluster, "began")) == 2)
    assert Counter(cluster.queue("%T %j %k %l %C")) == \
        {"RUNNING jobs a sweep 1:03:00 2": 2, "PENDING jobs a sweep 1:03:00 2": 1}
    assert "nothing to end" in cluster.call("gpuset", "kill", "--mine", "--dry-run").stderr
    batch.crash()
    assert "--slurm --resume" in cluster.call("gpuset", "batch", "--resume", "jobs",
                                              status=1).stderr
    again = cluster.spawn("gpuset", "batch", "--slurm", "--resume", "jobs",
                          env={"SQUEUE_PARTITION": "another"})
    again.says("still running from before")
    cluster.n1.sh("touch gate1 gate2")
    again.says("an earlier run")
    (cluster.folder / "gate").touch()
    assert "3 of 3 passed" in again.says(" passed,") and again.wait() == 0
    assert sorted(read(cluster, "began")) == ["1", "2", "3"]


@real_slurm
def test_what_slurm_refuses_or_ends_is_told(start):
    cluster = start()
    write(cluster, ["kill -9 $PPID", "sleep 600"])

    def batch(*words):
        return cluster.call("gpuset", "batch", "--slurm", "--resume", "jobs", *words,
                            status=1).stderr

    assert "invalid partition" in batch("--", "-p", "nowhere")
    said = batch("--time-limit", "5s")
    assert "line 1, status 137" in said and "line 2, status 124" in said
    assert sorted(end["status"] for end in ends(cluster)) == [124, 137]
    held = cluster.spawn("gpuset", "batch", "--slurm", "--resume", "jobs", "--", "--hold")
    held.says("JobHeld")
    cluster.call("scancel", "--name=jobs")
    assert "2 lines not started" in held.says("ended with") and held.wait() == 1


@real_slurm
@pytest.mark.parametrize("logs", [b"a%j \xff'\"\r\n#SBATCH -p no\n$(touch ran)", b"b\\%j\x1b[2J"])
def test_users_text_stays_text(start, logs):
    cluster = start()
    name, note = b"-x'\n#SBATCH -H\n`touch ran`\xfe%j", b"'; touch ran\n\x1b[2J\xff"
    (cluster.folder / os.fsdecode(name)).write_text(
        "printf '%s\\n' 'é \"$(touch ran)\" %j \\'; squeue -h -o '%j|%k'\n")
    done = cluster.call("gpuset", "batch", "--slurm", "--note", note, "--logs", logs, b"./" + name)
    assert all(line.startswith("gpuset: ") and line.isprintable()
               for line in done.stderr.splitlines())
    assert read(cluster, os.fsdecode(logs + b"/1.log")) == [
        'é "$(touch ran)" %j \\',
        r"-x'\n#SBATCH -H\n`touch ran`\xfe%j|'; touch ran\n\x1b[2J\xff"]
    assert (cluster.folder / os.fsdecode(logs + b"/slurm.log")).exists()
    assert not (cluster.folder / "ran").exists()


@pytest.mark.parametrize("words, way_out", [
    ("-g 1 jobs", "-n and --model"), ("--mem 4G jobs", "--constraint"), ("-n all jobs", "number"),
    ("--per-gpu 2 jobs", "shard"), ("--no-wait jobs", "--deadline"), ("--model a,b jobs", "sinfo"),
    ("-n 2 jobs -- --gpus=2", "second time"), ("jobs -- -a 1-3", "leave it out"),
    ("jobs -- --wrap=true", "leave it out"), ("jobs more", "one file")])
def test_what_has_no_meaning_for_slurm_is_refused(single, words, way_out):
    write(single, ["true"])
    assert way_out in single.refusal("batch", "--slurm", *words.split(), status=2)
    assert not (single.folder / "jobs.logs").exists()


def test_a_dry_run_needs_neither_slurm_nor_a_driver(single):
    write(single, ["true"])
    env = {"PATH": str(single.programs), "LD_LIBRARY_PATH": None}
    done = single.gpuset("batch", "--slurm", "--dry-run", "-n", "2", "--model", "a100", "jobs",
                         "--", "-p", "gpu", env=env)
    assert done.stdout == "true\n"
    assert "--gres=gpu:a100:2" in done.stderr and done.stderr.endswith(" -p gpu\n")
    assert "login node" in single.refusal("batch", "--slurm", "jobs", env=env, status=1)
    assert "add --slurm" in single.refusal("batch", "jobs", "--", "-p", "gpu", status=2)


@pytest.mark.parametrize("job, name", [("SLURM_JOB_ID", "Slurm"), ("PBS_JOBID", "PBS"),
                                       ("LSB_JOBID", "LSF"), ("FLUX_JOB_ID", "Flux")])
def test_each_schedulers_grant_is_kept_to(lab, job, name):
    uuids = [gpu["uuid"] for gpu in lab.gpus()]
    for mask in ("3,0", f"{uuids[3]},{uuids[0]}"):
        env = {job: "7", "CUDA_VISIBLE_DEVICES": mask}
        assert lab.lands_on("-n", "all", env=env) == "3,0"
    for words, status in ((["run", "-g", "1", "true"], 125), (["check", "-g", "1"], 1),
                          (["run", "--ignore-mask", "true"], 125)):
        assert name in lab.refusal(*words, env=env, status=status)
    for mask in (None, "", "-1"):
        assert "no GPU" in lab.refusal("run", "true", env={job: "7", "CUDA_VISIBLE_DEVICES": mask})


def test_a_confined_job_needs_no_mask_and_an_exported_lease_does_not_widen_a_grant(lab):
    env = {"SLURM_JOB_ID": "7", "SLURM_GPUS_ON_NODE": "2"}
    done = lab.gpuset("run", "-g", "0", "env", "SLURM_JOB_ID=7", "CUDA_VISIBLE_DEVICES=2",
                      "gpuset", "run", "printenv", "GPUSET_GPUS")
    assert done.stdout == "2\n"
    assert "no GPU" in lab.refusal("run", "true", env=env)
    lab.change("[gpu 0-1]\nfault = denied")
    assert lab.lands_on("-n", "all", env=env) == "2,3"


@real_slurm
def test_a_step_ends_with_its_job_and_its_use_is_recorded(start):
    cluster = start()
    cluster.call("srun", "-w", "n1", "--gres=gpu:1", "gpuset", "run", "sleep", "0.3")
    assert cluster.n1.states() == ["free"] * 4
    assert [job["state"] for job in cluster.n1.json("jobs")["jobs"]] == ["ended"]
    assert cluster.n1.json("usage")["usage"][0]["held"] >= 0.3


@real_slurm
def test_a_scripts_setup_and_background_have_their_meaning_in_tasks(start):
    cluster = start()
    write(cluster, ["#!/bin/bash", "A=(x y)", "(sleep 0.2; echo ${A[1]}) &>>out &", "wait",
                    "cat out >saw"])
    cluster.call("gpuset", "batch", "--slurm", "jobs")
    assert read(cluster, "saw") == ["y"]
    assert [job["state"] for job in cluster.n1.json("jobs", "jobs")["jobs"]] == ["passed"] * 2


@real_slurm
def test_a_script_keeps_its_order_and_hands_its_state_from_task_to_task(start):
    cluster = start()
    write(cluster, ["#!/bin/bash", "set -e", "N=$(echo >>counted; wc -l <counted)",
                    "mkdir out && cd out && sleep 0.3 && echo a$N >ran", "TASK=$SLURM_ARRAY_JOB_ID",
                    "test -e ../mended; echo b$N${TASK:+ in a task} >>ran", "echo c$N >>ran"])
    assert "1 not reached" in cluster.call("gpuset", "batch", "--slurm", "jobs", status=1).stderr
    (cluster.folder / "mended").touch()
    cluster.call("gpuset", "batch", "--slurm", "--resume", "jobs")
    assert read(cluster, "out/ran") == ["a1", "b1 in a task", "c1"]
