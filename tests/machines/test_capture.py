"""gpuset-sim capture."""
import pytest

from capture import replay, views
from harness import ALICE, WORK

ODD = """
[machine]
cuda_order = 2 0 1
[gpu 0]
name = Odd \\x3b card \\x23 1
pci = 0001:3b:00.0
ecc_errors = 3
nvlink = 1 1 2
attribute = WARP_SIZE 64
[gpu 1]
pci = 0000:af:00.0
numa_node = none
remapping = pending
cores = 100
[gpu 2]
pci = 0002:01:00.0
resident = both trainer 9G use=40
mode = exclusive_process
[gpu 3]
pci = 0003:01:00.0
instance = 1c.3g.71gb 2 16 70G 22M
instance = 2c.3g.71gb 2 32 70G 22M
resident = compute solver 3G instance=1
[gpu 4]
pci = 0004:01:00.0
fault = crashed
"""


@pytest.mark.parametrize("name, text", [
    *((name, "") for name in ("desktop", "exclusive", "h100", "lab", "lost", "mig", "wsl2")),
    (None, ODD), (None, "[gpu 0]\ncapability = 121\nreports_memory = no")])
def test_a_replay_shows_what_the_machine_did(simulate, name, text):
    machine = simulate(name, text)
    assert replay(machine)[1] == views(machine)


@pytest.mark.root
def test_a_capture_names_no_user_and_no_command(lab):
    lab.hold("--note", "secret", command=[*WORK, "--mem", "3G"], user=ALICE)
    text, (listing, _, _) = replay(lab)
    assert not any(word in text for word in (str(ALICE), "secret", "sim-job", str(lab.folder)))
    assert [gpu["state"] for gpu in listing["gpus"]] == ["free", "busy", "free", "free"]


def test_without_a_driver_it_says_so(simulate):
    done = simulate(text="nvml_error = 9").call("gpuset-sim", "capture", status=125)
    assert done.stdout == "" and "not loaded" in done.stderr
