"""Parking real PyTorch, JAX and Jupyter jobs, between two ordinary users. They need jax, ipykernel
and jupyter_client too."""
import json
import subprocess
import sys
import time

import pytest

from harness import ALICE, BOB

pytestmark = pytest.mark.root

# Each goes on to a step only once the test has opened its gate, so that it is parked in mid-run.
GATE = """
import os, sys, time
def pass_gate(step):
    if step % 100 == 50:
        print("training", flush=True)
        while not os.path.exists(f"{sys.argv[1]}{step // 100}"):
            keep_busy()
"""

TORCH = GATE + """
import hashlib, torch
torch.manual_seed(1)
torch.use_deterministic_algorithms(True)
data = torch.utils.data.TensorDataset(torch.randn(19200, 256), torch.randn(19200, 1))
loader = torch.utils.data.DataLoader(data, batch_size=64, num_workers=4, pin_memory=True)
model = torch.nn.Sequential(torch.nn.Linear(256, 2048), torch.nn.ReLU(), torch.nn.Dropout(0.1),
                            torch.nn.Linear(2048, 1)).cuda()
optimizer, ballast = torch.optim.Adam(model.parameters()), torch.ones(1 << 28, device="cuda")
keep_busy = lambda: ballast.sum().item()
for step, (inputs, targets) in enumerate(loader):
    optimizer.zero_grad()
    (model(inputs.cuda()) - targets.cuda()).square().mean().backward()
    pass_gate(step)
    optimizer.step()
weights = b"".join(p.detach().cpu().numpy().tobytes() for p in model.parameters())
print(hashlib.sha256(weights).hexdigest())
"""

JAX = GATE + """
import hashlib, jax, jax.numpy as jnp
assert jax.default_backend() == "gpu"
weights, ballast = jax.random.normal(jax.random.key(1), (256, 256)) / 16, jnp.ones(1 << 28)
keep_busy = lambda: float(ballast[0])
@jax.jit
def train(weights, step):
    inputs = jax.random.normal(jax.random.key(step), (64, 256))
    slope = jax.grad(lambda w: jnp.square(jnp.tanh(inputs @ w) - inputs).mean())
    return weights - 0.1 * slope(weights)
for step in range(300):
    weights = train(weights, step)
    pass_gate(step)
print(hashlib.sha256(jax.device_get(weights).tobytes()).hexdigest())
"""

REPEATABLE = {"CUBLAS_WORKSPACE_CONFIG": ":4096:8", "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
              "XLA_FLAGS": "--xla_gpu_autotune_level=0"}


def whole_card(real):
    return ("gpuset-sim-job", "--mem", f"{(real.gpu(0)['memory_total'] >> 20) - 1800}M")


@pytest.mark.parametrize("training", [TORCH, JAX], ids=["torch", "jax"])
def test_a_training_that_yields_three_times_ends_with_the_same_weights(real, users, training):
    for gate in range(3):
        (real.folder / f"open{gate}").touch()
    undisturbed = real.spawn(*real.python(training), "open", user=ALICE, env=REPEATABLE)
    expected = [undisturbed.line() for _ in range(4)][-1]
    assert undisturbed.wait() == 0
    job = real.start("-g", "0", "--yield", command=[*real.python(training), "gate"], user=ALICE,
                     env=REPEATABLE)
    for gate in range(3):
        assert job.line() == "training"
        real.gpuset("run", "-g", "0", "--", *whole_card(real), user=BOB)
        real.until(lambda: not any(lease["parked"] for lease in real.json("queue")["leases"]))
        (real.folder / f"gate{gate}").touch()
    assert job.line() == expected and job.wait() == 0
    moves = [move["what"] for move in real.json("jobs", user=ALICE)["jobs"][0]["moves"]]
    print(expected, *moves, sep="\n")
    assert [what.startswith("is parked") for what in moves] == [True, False] * 3


# Starts a kernel as a kernel.json with --lend would, and runs each line of input as a cell.
JUPYTER = """
import sys
from jupyter_client.manager import KernelManager
manager = KernelManager()
manager.kernel_spec.argv = ["gpuset", "run", "-g", "0", "--lend", "2s", "--", sys.executable, "-m",
                            "ipykernel_launcher", "-f", "{connection_file}"]
manager.start_kernel()
client = manager.client()
client.wait_for_ready(120)
for cell in sys.stdin:
    reply = client.execute("", user_expressions={"value": cell}, reply=True, timeout=120)
    value = reply["content"]["user_expressions"]["value"]
    print(value["data"]["text/plain"] if value["status"] == "ok" else value, flush=True)
manager.shutdown_kernel(now=True)
"""


@pytest.mark.parametrize("first, with_cuda, total", [
    ("(x := __import__('torch').arange(1 << 27, device='cuda')).numel()", "x.sum().item()",
     (1 << 27) * ((1 << 27) - 1) // 2),
    ("(x := __import__('jax').numpy.arange(1 << 27) % 7).block_until_ready().size", "int(x.sum())",
     402653181)], ids=["torch", "jax"])
def test_a_jupyter_kernel_lends_its_card(real, users, first, with_cuda, total):
    notebook = real.spawn(*real.python(JUPYTER), user=ALICE, env=REPEATABLE)

    def run(cell):
        began = time.monotonic()
        notebook.type(cell)
        return notebook.line(), time.monotonic() - began

    def parked():
        return {lease["user"]: lease["parked"] for lease in real.json("queue")["leases"]}

    assert run(first)[0] == str(1 << 27)
    borrower = real.hold("-g", "0", "--yield", command=("gpuset-sim-job", "--cells", "--mem", "1G"),
                         user=BOB)
    stays_lent = "jax" not in first  # a thread of JAX's calls CUDA unasked, within seconds
    assert not stays_lent or parked() == {str(ALICE): True, str(BOB): False}
    plain = run("sum(range(10 ** 7)) + (__import__('time').sleep(1) or 0)")
    assert plain[0] == "49999995000000"
    assert not stays_lent or parked() == {str(ALICE): True, str(BOB): False}
    woken = run(with_cuda)
    print(f"a cell without CUDA: {plain[1] - 1:.1f} s; with CUDA: {woken[1]:.1f} s")
    assert woken[0] == str(total) and parked()[str(BOB)]
    assert notebook.finish() == 0
    borrower.type("gpu")
    assert borrower.line() == "gpu"


BARE_DRIVER = """
import ctypes, json, sys, time
cuda, times = ctypes.CDLL("libcuda.so.1"), []
for steps in ("Lock", "Checkpoint"), ("Restore", "Unlock"):
    began = time.monotonic()
    for step in steps:
        call = getattr(cuda, "cuCheckpointProcess" + step)
        assert call(int(sys.argv[1]), ctypes.create_string_buffer(64)) == 0
    times.append(time.monotonic() - began)
print(json.dumps(times))
"""


def test_gpuset_adds_at_most_a_second_each_way(real, users):
    """From a colleague's launch to its start, and from its end to the next CUDA call."""
    job = real.hold("-g", "0", "--yield", command=("gpuset-sim-job", "--cells", "--mem", "2G"),
                    user=ALICE)
    pid = real.json("ps")["processes"][0]["pid"]
    added = []
    for _ in range(3):
        bare = json.loads(subprocess.check_output([sys.executable, "-c", BARE_DRIVER, str(pid)]))
        time.sleep(1)  # with the round trip above, longer than a job that is just back stays
        began = time.monotonic()
        other = real.hold("-g", "0", user=BOB)
        out = time.monotonic() - began
        job.type("gpu")
        began = time.monotonic()
        other.finish()
        assert job.line() == "gpu"
        back = time.monotonic() - began
        print(f"out {out:.2f} s, bare {bare[0]:.2f}; back {back:.2f} s, bare {bare[1]:.2f}")
        added.append((out - bare[0], back - bare[1]))
    assert all(sorted(way)[1] <= 1 for way in zip(*added))


CALLER = """
import ctypes, sys
cuda, context, event = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) or
            cuda.cuCtxSetCurrent(context) or cuda.cuEventCreate(ctypes.byref(event), 0) or
            cuda.cuEventRecord(event, None))
print(flush=True)
print(eval("cuda." + input()), flush=True)
"""


@pytest.mark.parametrize("call", ["cuMemAlloc_v2(ctypes.byref(context), ctypes.c_size_t(1))",
                                  "cuCtxSynchronize()", "cuStreamSynchronize(None)",
                                  "cuEventQuery(event)"])
def test_a_lenders_first_call_may_be_of_any_kind(real, call):
    """Only the first of these blocks. The others fault."""
    job = real.hold("-g", "0", "--lend", "1s", command=real.python(CALLER))
    real.gpuset("run", "-g", "0", "--yield", "true")
    job.type(call)
    assert job.line() == "0"


# Each piece of work is repeated by a thread of its own, until a line of input ends the program.
RESTLESS = """
import os, sys, threading, traceback
exec(sys.argv[1])
rounds = dict.fromkeys(sys.argv[2:], 0)
def repeat(work):
    try:
        while True:
            exec(work)
            rounds[work] += 1
    finally:
        traceback.print_exc()
        os._exit(1)
for work in rounds:
    exec(work)
    threading.Thread(target=repeat, args=[work]).start()
print(flush=True)
input()
before = dict(rounds)
while any(rounds[work] < before[work] + 2 for work in rounds):
    pass
os._exit(0)
"""


@pytest.mark.parametrize("setup, works", [
    ("import torch; x = torch.arange(1 << 20, device='cuda'); e = torch.cuda.Event(); e.record()",
     ["assert x.sum().item() == 549755289600", "torch.cuda.synchronize()", "assert e.query()"]),
    ("import torch; torch.ones(1, device='cuda')", ["[bytes(5000) for _ in range(1000)]"]),
    ("import torch; torch.ones(1, device='cuda')", ["torch.cuda.mem_get_info()"]),
    ("import jax; x = jax.numpy.arange(1 << 20) % 7",
     ["assert int(x.sum()) == 3145722", "jax.devices()[0].memory_stats()"])],
    ids=["waits", "holds malloc's lock", "asks", "jax"])
def test_a_job_that_never_rests_comes_through_its_moves(real, users, setup, works):
    job = real.hold("-g", "0", command=[*real.python(RESTLESS), setup, *works], user=ALICE,
                    env=REPEATABLE)
    for _ in range(5):
        for move in "park", "unpark":
            began = time.monotonic()
            real.gpuset(move, "last", user=ALICE)
            print(f"{move} {time.monotonic() - began:.1f} s", end="; ")
    job.type("")
    assert job.wait() == 0, job.stderr.read()


GREEDY = {"torch": """
import torch
blocks = []
try:
    while len(blocks) < 400:
        blocks.append(torch.ones(1 << 26, dtype=torch.uint8, device="cuda"))
except torch.OutOfMemoryError:
    print("full", flush=True)
input()
""", "jax": """
import jax
print(float(jax.numpy.ones(1 << 26).sum()), flush=True)
input()
"""}


def test_capped_jobs_stay_within_their_bookings(real, users):
    """JAX is told to take its memory at once, as it does where gpuset has set nothing."""
    jobs = [real.start("-g", "0", "--share", "--mem", "6G", "--cap", command=real.python(code),
                       user=ALICE,
                       env={"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}) for code in GREEDY.values()]
    assert [job.line() for job in jobs] == ["full", str(float(1 << 26))]
    used = [p["memory_used"] for p in real.json("ps")["processes"] if p["state"] != "mps_server"]
    print("GiB used:", [round(size / 2 ** 30, 2) for size in used],
          real.gpu(0)["memory_used"] / 2 ** 30)
    rest = (real.gpu(0)["memory_total"] >> 20) - 2 * 6144 - 1500
    real.gpuset("run", "-g", "0", "--share", "--mem", f"{rest + 600}M", "--no-wait", "--",
                "gpuset-sim-job", "--mem", f"{rest}M", user=BOB)
    assert len(used) == 2 and max(used) <= 6 << 30
    for job in jobs:
        job.type("")
    assert [job.wait() for job in jobs] == [0, 0]


def test_a_sharer_that_uses_jax_takes_only_what_it_needs(real):
    job = real.hold("-g", "0", "--share", "--mem", "10G", command=real.python(GREEDY["jax"]))
    assert real.gpu(0)["memory_used"] < 3 << 30
    job.type("")
