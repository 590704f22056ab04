"""ps, kill, check and doctor on a real GPU. With -s, they print what they measured."""
import json
import os
import signal

import pytest

from harness import is_alive

GIB = 1 << 30

TRAINER = """
import os, sys, time, torch
block = torch.ones(4 << 30, dtype=torch.uint8, device="cuda")
workers = []
for _ in range(3):
    workers.append(os.fork())
    if not workers[-1]:
        sys.stdin.read()
        os._exit(0)
print(*workers, flush=True)
sys.stdin.read()
"""

YARDSTICK = """
def seconds(work, repeats):
    began, ended = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    work(), work()
    began.record()
    for _ in range(repeats):
        work()
    ended.record()
    ended.synchronize()
    return began.elapsed_time(ended) / 1e3 / repeats
a, b, c = (torch.rand(8192, 8192, device="cuda") * 2 - 1 for _ in range(3))
x, y = (torch.rand(1 << 28, device="cuda") for _ in range(2))
print(json.dumps(dict(matrix=2 * 8192 ** 3 / seconds(lambda: torch.mm(a, b, out=c), 15) / 1e9,
                      copy=2 * x.nbytes / seconds(lambda: y.copy_(x), 200) / 1e9)))
"""


def start_trainer(real):
    job = real.spawn(*real.python(TRAINER), env={"CUDA_VISIBLE_DEVICES": real.gpu(0)["uuid"]})
    return job, sorted(map(int, job.line().split()))


def test_kill_frees_what_orphans_hold_and_spares_a_monitor(real):
    monitor = real.spawn("nvidia-smi", "--query-gpu=memory.used", "--format=csv", "-l", "1")
    monitor.line()
    trainer, workers = start_trainer(real)
    [alive] = real.json("ps", trainer.pid)["processes"]
    assert (alive["gpu"], alive["cuda_index"], alive["orphan"]) == (0, 0, False)
    trainer.crash()

    listed = real.json("ps", "-g", "0")["processes"]
    assert [(p["pid"], p["orphan_of"]) for p in listed] == [(w, trainer.pid) for w in workers]
    assert real.gpu(0)["memory_used"] > 4 * GIB
    assert "orphans" in [finding["id"] for finding in
                         real.json("doctor", status=None)["findings"]]
    said = real.gpuset("kill", "--orphans", "-g", "0", "--yes").stdout
    print(said)
    assert "GPU 0: 4." in said and "GiB came back" in said
    assert real.gpu(0)["state"] == "free"
    assert not any(map(is_alive, workers))
    assert monitor.poll() is None


def test_killing_a_trainer_leaves_no_orphans(real):
    trainer, workers = start_trainer(real)
    os.kill(trainer.pid, signal.SIGSTOP)
    real.gpuset("kill", trainer.pid)
    assert real.gpu(0)["state"] == "free"
    assert not any(map(is_alive, workers))


def test_check_agrees_with_pytorch(real):
    [ours] = real.json("check", "-g", "0")["gpus"]
    theirs = real.torch_json(YARDSTICK, "-g", "0")
    print(json.dumps(ours), json.dumps(theirs))
    assert ours["matrix"] == [8192] * 3
    assert ours["matrix_gflops"] == pytest.approx(theirs["matrix"], rel=0.05)
    assert ours["memory_gb_per_s"] == pytest.approx(theirs["copy"], rel=0.10)
    assert 0.85 <= ours["fp32_gflops"] / ours["fp32_peak_gflops"] <= 1.01
    assert ours["clock_mhz"] <= 1.01 * int(real.smi("clocks.max.sm")[0]["clocks.max.sm"])


@pytest.mark.parametrize("shape", ["1", "1000x3x77"])
def test_check_verifies_odd_shapes(real, shape):
    said = real.gpuset("check", "-g", "0", "--matrix", shape).stdout
    assert f"for {shape}" in said and "verified" in said


def test_check_refuses_a_matrix_that_does_not_fit(real):
    done = real.gpuset("check", "-g", "0", "--matrix", "1000000", status=1)
    assert "too little free memory" in done.stderr and "Matrix" not in done.stdout
