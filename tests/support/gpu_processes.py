"""The kinds of process that people find on a card."""
import contextlib
import os
import sys
from pathlib import Path

from harness import WORK

# As nvtop does: it opens every card's node through NVML, and maps none.
MONITOR = """
import ctypes, sys
nvml, card = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
assert nvml.nvmlInit_v2() == 0
for index in range(4):
    assert nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(card)) == 0
print("watching", flush=True)
sys.stdin.read()
"""
MONITOR_WORDS = (sys.executable, "-c", MONITOR)


def children(pid):
    return sorted(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def orphan(machine, gpu, **options):
    """Kills a trainer whose two workers live on. Returns its PID, and theirs."""
    trainer = machine.intrude(gpu, "--mem", "4G", "--workers", "2", **options)
    workers = children(trainer.pid)
    trainer.crash()
    return trainer.pid, workers


def stubborn(machine, *request):
    """A job that ignores SIGTERM."""
    return machine.hold(*request, command=("sh", "-c", 'trap "" TERM; exec "$@"', "sh", *WORK))


def session_members(session):
    found = set()
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(ProcessLookupError):
            if os.getsid(int(folder.name)) == session:
                found.add(int(folder.name))
    return found
