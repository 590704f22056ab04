"""libgpuset with the real driver, the CUDA runtime and PyTorch."""
import sys

import pytest

from harness import BUILD, ROOT
from library_harness import library_env, python_words, run_python


@pytest.fixture
def uuid(real):
    """The first card, and the only one that the tests may have."""
    real.env["CUDA_VISIBLE_DEVICES"] = real.smi("uuid")[0]["uuid"]
    return real.env["CUDA_VISIBLE_DEVICES"]


def test_the_c_example_holds_its_card(real, uuid):
    real.call("cc", ROOT / "examples/which_card.c", "-I", ROOT / "include", BUILD / "libgpuset.a",
              "-ldl", "-pthread", "-o", "which_card")
    job = real.spawn("./which_card")
    assert job.line() == f"on GPU 0 ({uuid}), which is CUDA's device 0"
    assert [process["pid"] for process in real.gpu(0)["processes"]] == [job.pid]
    assert real.call("./which_card", status=75).stdout.startswith("none free: ")
    assert job.finish() == 0


def test_the_cuda_example_reports_its_card(real, uuid):
    real.call("nvcc", "-arch=native", ROOT / "examples/kernel.cu", "-I", ROOT / "include", "-L",
              BUILD, "-lgpuset", "-o", "kernel")
    assert real.call("./kernel", env=library_env(real)).stdout.splitlines() == \
        ["no context yet", f"sum 4950 on GPU 0 ({uuid})"]


def test_pytorch_when_acquired_before_cuda_starts(real, uuid):
    done = real.call(sys.executable, ROOT / "examples/multiply.py", env=library_env(real))
    assert done.stdout == f"sum {512 ** 3} on GPU 0 ({uuid})\n"


def test_pytorch_when_acquired_after_cuda_has_started(real, uuid):
    job = real.spawn(*python_words("""
import torch
assert torch.cuda.device_count() == 1 and torch.cuda.is_available()
try:
    gpuset.current()
except gpuset.NoContext:
    print("no context yet")
for turn in range(2):
    with gpuset.acquire(wait=0) as gpus:
        assert "GPUSET_LEASE" not in os.environ
        ones = torch.ones(1000, device=gpus[0].cuda_index)
        print(int(ones.sum()), gpus[0].uuid, gpuset.current()[0].uuid)
        input()
print(int(ones.sum()))
input()"""), env=library_env(real))
    assert job.line() == "no context yet"
    for _ in range(2):
        assert job.line() == f"1000 {uuid} {uuid}"
        assert real.gpu(0)["state"] == "leased"
        job.type("")
    assert job.line() == "1000"
    assert real.gpu(0)["state"] == "busy"


def test_a_program_that_uses_nvml_itself_keeps_it(real, uuid):
    assert run_python(real, """
import ctypes
nvml, card, text = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), ctypes.c_buffer(96)
memory = (ctypes.c_uint64 * 3)()
assert nvml.nvmlInit_v2() == nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(card)) == 0
with gpuset.acquire(wait=0, mem="1G") as gpus:
    print(gpus[0].uuid, "GPUSET_LEASE" in os.environ)
print(nvml.nvmlDeviceGetMemoryInfo(card, memory), memory[0] == gpus[0].memory_total)
""") == [f"{uuid} True", "0 True"]


def test_release_takes_the_context_away(real, uuid):
    assert run_python(real, """
with gpuset.acquire(context=True):
    print(gpuset.current()[0].uuid)
print(gpuset.list_gpus(0)[0].state)
try:
    gpuset.current()
except gpuset.NoContext:
    print("no context")
""") == [uuid, "free", "no context"]
