"""The Python package and the Fortran module."""
import signal
import sys

import pytest

from harness import BUILD, ROOT
from library_harness import library_env, python_words, run_python

pytestmark = pytest.mark.unsanitized

FIELDS = ("index", "cuda_index", "label", "uuid", "pci_bus_id", "name", "state", "memory_total",
          "memory_free")


@pytest.mark.parametrize("name", ["desktop", "lost", "mig"])
def test_python_lists_what_ls_does(simulate, name):
    machine = simulate(name)
    lines = run_python(machine, "for gpu in gpuset.list_gpus(): print(vars(gpu))")
    assert lines == [str({field: gpu[field] for field in FIELDS}) for gpu in machine.gpus()]


def test_python_with_block_sets_and_restores_os_environ(lab):
    assert run_python(lab, """
with gpuset.acquire(count=2, exclude=[1], mem="1G", min_cc=6.1, model="1080", wait=0) as gpus:
    print(gpus, [gpu.cuda_index for gpu in gpus], os.environ["CUDA_VISIBLE_DEVICES"])
    print([gpu.state for gpu in gpuset.list_gpus("1-3")])
gpus.release()
print(gpus, os.environ["CUDA_VISIBLE_DEVICES"], "GPUSET_LEASE" in os.environ)
with gpuset.acquire(devices=0, ignore_mask=True, share=True, ids="uuid") as gpus:
    print(gpus[0].state, os.environ["CUDA_VISIBLE_DEVICES"] == gpus[0].uuid)
with gpuset.acquire(devices=3, context=True):
    print(gpuset.current()[0].index)
""", CUDA_VISIBLE_DEVICES="1,2,3") == [
        "<Lease on GPU 2,3> [0, 1] 2,3", "['free', 'leased', 'leased']",
        "<Released lease on GPU 2,3> 1,2,3 False", "shared True", "3"]


def test_python_raises_by_kind(single):
    single.hold()
    assert run_python(single, """
def no_driver():
    os.environ["GPUSET_DRIVER_TIMEOUT"] = "0.000001s"
    open(os.environ["GPUSET_SIM"] + "/machine.ini", "a").write("[gpu 0]\\nfault = hung\\n")
    gpuset.list_gpus()
for call in (gpuset.current, lambda: gpuset.acquire(wait=0), lambda: gpuset.acquire(2),
             lambda: gpuset.acquire(mem=20), lambda: gpuset.acquire(note="a\\0b"),
             lambda: gpuset.acquire(devices=[]), lambda: gpuset.acquire(on_wait=lambda _: 1 / 0),
             no_driver):
    try:
        call()
    except Exception as error:
        print(type(error).__name__)
""") == ["NoContext", "Busy", "Impossible", "InvalidRequest", "InvalidRequest", "InvalidRequest",
         "ZeroDivisionError", "DriverError"]


def test_ctrl_c_ends_a_wait_in_python(single):
    single.hold()
    job = single.spawn(*python_words("""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    gpuset.acquire(on_wait=print)
except KeyboardInterrupt:
    print("interrupted")
    input()"""), env=library_env(single))
    assert job.line().startswith("waiting for 1 GPU, 1st in line")
    job.send_signal(signal.SIGINT)
    assert job.line() == "interrupted"
    assert not list(single.state.glob("*.wait"))


def test_the_translating_example(simulate):
    machine = simulate("desktop")
    gpu = machine.gpu(1)
    done = machine.call(sys.executable, ROOT / "examples/translate.py", "cuda:0",
                        env=library_env(machine))
    assert done.stdout == f"GPU 1 = cuda:0 = {gpu['pci_bus_id']} = {gpu['uuid']}\n"


@pytest.mark.needs("gfortran")
def test_fortran_reaches_every_call(simulate):
    machine = simulate("desktop")
    machine.call("gfortran", "-std=f2003", "-Wall", "-Wextra", "-Werror", "-fcheck=all",
                 ROOT / "fortran/gpuset.f90", ROOT / "tests/library/calls.f90", "-L", BUILD,
                 "-lgpuset", "-o", "calls")
    listed = ["|".join(str(gpu[field]) for field in FIELDS) for gpu in machine.gpus()]
    assert machine.call("./calls", env=library_env(machine)).stdout.splitlines() == [
        machine.gpuset("--version").stdout.split()[1], *listed, "1", "T no context yet",
        "T mem:", "0 shared", "1 0 leased", "T", "0"]


def test_a_program_that_has_started_nvml_itself(lab):
    assert run_python(lab, """
import ctypes
nvml, count = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_uint()
assert nvml.nvmlInit_v2() == 0
print(gpuset.acquire(devices=2), nvml.nvmlDeviceGetCount_v2(ctypes.byref(count)), count.value)
""") == ["<Lease on GPU 2> 0 4"]


def test_each_threads_child_lands_on_that_threads_card(lab):
    assert run_python(lab, """
import concurrent.futures, subprocess, threading
together = threading.Barrier(4)
def job(_):
    with gpuset.acquire() as gpus:
        together.wait()
        seen = subprocess.check_output(["gpuset-sim-job", "--list"], env=gpus.environ(), text=True)
        together.wait()
        return [line.split()[0] for line in seen.splitlines()] == [gpus[0].uuid]
print(list(concurrent.futures.ThreadPoolExecutor(4).map(job, range(4))))
""") == [str([True] * 4)]


def test_a_released_card_leaves_the_mask_unless_a_known_number_would_change(lab):
    assert run_python(lab, """
a, b = gpuset.acquire(devices=1), gpuset.acquire(devices=2)
a.release()
print(os.environ["CUDA_VISIBLE_DEVICES"], os.environ["GPUSET_GPUS"], b[0].cuda_index)
c, d, e = (gpuset.acquire(devices=card) for card in (3, 1, 0))
print(d[0].cuda_index)
c.release(), e.release()
print(os.environ["CUDA_VISIBLE_DEVICES"])
""") == ["2 2 0", "2", "2,3,1"]


def test_wait_true_waits_for_its_turn(single):
    holder = single.hold()
    job = single.spawn(*python_words("print(gpuset.acquire(wait=True))"), env=library_env(single))
    single.until(lambda: any(waiter["age"] > 1 for waiter in single.json("queue")["waiting"]))
    holder.finish()
    assert job.line() == "<Lease on GPU 0>"


def test_a_child_forked_during_a_wait_keeps_no_place(single):
    single.hold()
    job = single.spawn(*python_words("""
import threading
waiting = threading.Event()
threading.Thread(target=lambda: gpuset.acquire(on_wait=lambda _: waiting.set())).start()
waiting.wait()
if os.fork() == 0:
    input()
os._exit(0)"""), env=library_env(single))
    assert job.wait() == 0 and single.json("queue")["waiting"] == []


def test_a_pool_with_more_workers_than_cards_is_told_what_works(single):
    job = single.spawn(*python_words("""
import ctypes, multiprocessing
def task(_):
    with gpuset.acquire():
        cuda = ctypes.CDLL("libcuda.so.1")
        cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
        while ".wait" not in str(os.listdir(os.environ["GPUSET_STATE_DIR"])):
            pass
multiprocessing.Pool(2).map(task, range(2), 1)"""), env=library_env(single))
    job.says("maxtasksperchild=1")


def test_acquiring_frees_no_environment_that_another_thread_may_be_reading(lab):
    """A thread in getenv goes on through the array that it began with."""
    assert run_python(lab, """
import ctypes, itertools
os.environ["ON_THE_HEAP"] = "now"
array = ctypes.POINTER(ctypes.c_void_p).in_dll(ctypes.CDLL(None), "environ")
array = ctypes.cast(ctypes.addressof(array.contents), type(array))
before = [*itertools.takewhile(bool, (array[i] for i in itertools.count())), None]
for _ in range(3):
    with gpuset.acquire():
        print(array[:len(before)] == before, os.popen("echo $GPUSET_GPUS").read().strip())
print(os.popen("echo $ON_THE_HEAP ${GPUSET_GPUS-unset}").read().strip())
""", MALLOC_PERTURB_="85") == ["True 1"] * 3 + ["now unset"]
