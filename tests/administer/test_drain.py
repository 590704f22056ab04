"""drain, and check --drain."""
import json

import pytest

from harness import ALICE, BOB, CAROL, DAVE
from other_times import AFTER_A_REBOOT

pytestmark = pytest.mark.root


def drained(machine):
    return [gpu for drain in machine.json("queue").get("drains", []) for gpu in drain["gpus"]]


def test_jobs_finish_and_requests_wait_and_are_told_why(department):
    job, intruder = department.hold("-g", "1", user=ALICE), department.intrude(2, user=BOB)
    drain = department.spawn("gpuset", "drain", "--wait", "--reason", "new driver")
    assert "alice's job" in drain.says("waiting for")
    waiter = department.enqueue(user=BOB)
    assert "new driver" in waiter.reason and "new driver" in department.gpuset("ls").stdout
    for request in (), ("--yield",), ("--share",):
        department.refusal("run", *request, "--no-wait", "true", user=CAROL, status=75)
    assert "drain stands" in department.gpuset("drain", "--wait", "0.1s", status=1).stderr
    assert job.finish() == 0
    drain.says(f"process {intruder.pid}")
    intruder.finish()
    assert drain.wait() == 0 and department.states() == ["unavailable"] * 4
    assert "new driver" in department.findings(user=BOB)["drained"] and not waiter.has_output()
    department.gpuset("drain", "--undo", "-g", "3")
    assert waiter.line() == "3" and drained(department) == [0, 1, 2]


def test_it_outlasts_a_reboot_and_is_undone_without_a_driver(department):
    department.gpuset("drain", "-g", "0,2")
    listing = json.loads(department.call(*AFTER_A_REBOOT, "gpuset", "ls", "--json").stdout)
    assert [gpu["state"] for gpu in listing["gpus"]] == ["unavailable", "free"] * 2
    department.change("[machine]\nnvml_error = 9")
    department.gpuset("drain", "--undo")
    department.change("[machine]\nnvml_error = 0")
    assert department.states() == ["free"] * 4


def test_it_is_for_root_and_the_admins_who_can_undo_each_others(department):
    assert "is for root;" in department.refusal("drain", user=CAROL, status=1)
    department.configure("admins = operators")
    department.gpuset("drain", "-g", "0", user=CAROL)
    department.gpuset("drain", "-g", "1")
    for words in ("drain",), ("drain", "--undo"), ("check", "--free", "--drain"):
        assert "the group operators" in department.refusal(*words, user=ALICE, status=1)
    department.gpuset("drain", "-g", "0", "--reason", "fan", user=DAVE)
    assert [(drain["user"], drain["reason"]) for drain in department.json("queue")["drains"]] == \
        [("dave", "fan"), ("root", None)]
    department.gpuset("drain", "--undo", user=CAROL)
    assert department.states() == ["free"] * 4


def test_a_forged_drain_holds_nothing(department):
    department.gpuset("drain", "-g", "0")
    department.forge(next(department.state.glob("*.lease")), ALICE)
    department.gpuset("drain", "--undo")
    assert drained(department) == [] and department.lands_on("-g", "0", "--no-wait", user=BOB)
    assert "no administrator" in department.findings()["not_believed"]
    department.configure("admins = students")
    assert drained(department) == [0]


def test_a_card_that_fails_its_check_is_drained(department):
    """On the simulator, which runs no kernel, all fail."""
    department.hold("-g", "1", user=ALICE)
    department.gpuset("check", "--free", "--drain", "-g", "0-2", status=1)
    assert drained(department) == [0, 2] and "gpuset check" in department.gpuset("ls").stdout
    assert "FAILED" in department.gpuset("check", "-g", "0", "--no-wait", status=1).stdout


def test_bad_usage_drains_nothing(department):
    for words, status in ((["--undo", "--wait"], 2), (["--wait", "soon"], 2), (["-g", "0,9"], 1),
                          (["--reason", "x" * 5000], 2), (["2"], 2)):
        department.refusal("drain", *words, status=status)
    assert drained(department) == []
