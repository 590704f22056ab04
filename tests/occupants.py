"""The kinds of process that people find on a card."""
import re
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


def advised_huge(pid):
    """Each mapping that asked for huge pages: the file just before it, and its sizes in KiB."""
    found, before = [], None
    for text in re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{pid}/smaps").read_text()):
        if " hg" in text.partition("VmFlags:")[2]:
            found.append((before, dict((key, int(size)) for key, size in
                                       re.findall(r"(\w+): +(\d+) kB", text))))
        before = Path(text.splitlines()[0].split()[-1]).name
    return found


def orphan(machine, gpu, **options):
    """Kills a trainer whose two workers live on. Returns its PID, and theirs."""
    trainer = machine.intrude(gpu, "--mem", "4G", "--workers", "2", **options)
    workers = children(trainer.pid)
    trainer.crash()
    return trainer.pid, workers


def stubborn(machine, *request):
    """A job that ignores SIGTERM."""
    return machine.hold(*request, command=("sh", "-c", 'trap "" TERM; exec "$@"', "sh", *WORK))
