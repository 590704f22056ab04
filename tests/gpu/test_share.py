"""Sharing, batches and clean-up with PyTorch."""
import json
import os
import shlex
import signal
import sys

GIB = 1 << 30

# Takes its memory late, as real jobs do, and nearly all that it booked. It keeps its own times,
# since the journal's end of a line is written after the line's card has been passed on.
TRAINER = """
import json, sys, time
began = time.time()
import torch
block = torch.ones(int(sys.argv[1]), dtype=torch.uint8, device="cuda")
time.sleep(2)
run = dict(number=int(sys.argv[2]), value=int(block[-1]), began=began, ended=time.time())
print(json.dumps(run), file=open("done", "a"))
"""

FORKER = """
import os, time, torch
block = torch.ones(1 << 30, device="cuda")
for _ in range(3):
    if os.fork() == 0:
        os.setsid()
        time.sleep(600)
print(os.getpid(), flush=True)
time.sleep(600)
"""


def test_a_shared_batch_packs_the_card_and_resumes_after_a_kill(real):
    capacity = real.gpu(0)["memory_free"]
    booking = min(20 * GIB, capacity // 3)
    fit = capacity // booking
    (real.folder / "train.py").write_text(TRAINER)
    (real.folder / "jobs").write_text("".join(
        f"{shlex.quote(sys.executable)} train.py {booking - GIB} {i}\n" for i in range(3 * fit)))
    words = ("batch", "-g", "0", "--share", "--mem", f"{booking}B", "jobs")

    def events():
        journal = real.folder / "jobs.logs/journal.jsonl"
        return [json.loads(line) for line in journal.read_text().splitlines()] \
            if journal.exists() else []

    batch = real.spawn("gpuset", *words)
    real.until(lambda: sum(event["event"] == "start" for event in events()) > 1.5 * fit)
    batch.crash()
    real.gpuset(*words, "--resume")
    ends = [event for event in events() if event["event"] == "end"]
    assert [event["status"] for event in ends] == [0] * 3 * fit
    runs = [json.loads(line) for line in (real.folder / "done").read_text().splitlines()]
    assert sorted((run["number"], run["value"]) for run in runs) == [(i, 1) for i in range(3 * fit)]
    assert max(sum(other["began"] <= run["began"] < other["ended"] for other in runs)
               for run in runs) == fit


def test_cleanup_gives_back_the_memory_of_forked_workers(real):
    job = real.hold("-g", "0", "--cleanup", command=real.python(FORKER))
    assert real.gpu(0)["memory_used"] > 4 * GIB
    os.kill(int(job.gpus), signal.SIGKILL)
    assert job.wait() == -signal.SIGKILL
    assert "ended 3 processes" in job.says("left behind")
    real.until(lambda: real.gpu(0)["state"] == "free")
