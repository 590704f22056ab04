"""Requests inside a lease."""
import pytest

from harness import ALICE, BOB, WORK

SHOW_ENV = ("sh", "-c", "env; echo; exec cat")


def enter(machine, *request, **options):
    """Takes a lease, and returns its job and the environment inside it."""
    job = machine.start(*request, command=SHOW_ENV, **options)
    return job, dict(line.split("=", 1) for line in iter(job.line, ""))


def test_inner_requests_divide_the_lease(lab):
    _, inside = enter(lab, "-g", "3,2")
    first, second = lab.hold(env=inside), lab.hold(env=inside)
    assert {first.gpus, second.gpus} == {"2", "3"}
    third = lab.enqueue(env=inside)
    first.finish()
    assert third.line() == first.gpus
    assert lab.states() == ["free", "free", "leased", "leased"]


def test_they_cannot_exceed_it(lab):
    _, inside = enter(lab, "-g", "3,2")
    for request in (["-n", "3"], ["-g", "0"], ["-g", "0", "--ignore-mask"]):
        assert f"enclosing lease {inside['GPUSET_LEASE']}" in \
            lab.refusal("run", *request, "true", env=inside)
    assert lab.lands_on("-n", "all", env={**inside, "CUDA_VISIBLE_DEVICES": None}) == "2,3"
    assert lab.lands_on("-n", "all", env={**inside, "CUDA_VISIBLE_DEVICES": "3"}) == "3"
    assert lab.lands_on("-g", "cuda:0", env=inside) == "3"


def test_a_mask_narrows_the_lease_and_is_named_for_it(lab):
    _, inside = enter(lab, "-g", "1,2")
    for mask in ("2", "2,3"):
        env = {**inside, "CUDA_VISIBLE_DEVICES": mask}
        assert lab.lands_on("-n", "all", env=env) == "2"
        refusal = lab.refusal("run", "-n", "2", "true", env=env)
        assert f"CUDA_VISIBLE_DEVICES='{mask}'" in refusal and "widen the mask" in refusal
        assert lab.lands_on("-n", "all", "--ignore-mask", env=env) == "1,2"
    assert lab.lands_on("-n", "all", env={**inside, "CUDA_VISIBLE_DEVICES": ""}) == "1,2"


@pytest.mark.root
def test_they_skip_the_outside_queue_and_outlive_their_parent(lab):
    parent, inside = enter(lab, "-n", "4", user=ALICE)
    outsider = lab.enqueue("-n", "3", user=BOB)
    middle, deeper = enter(lab, "-n", "2", "--no-wait", env=inside, user=ALICE)
    child = lab.hold("--no-wait", env=deeper, user=ALICE)
    parent.crash()
    lab.until(lambda: lab.states() == ["free", "leased", "leased", "free"])
    middle.crash()
    assert child.gpus == "1" and outsider.line() == "0,2,3"


@pytest.mark.root
def test_another_users_lease_cannot_be_entered(lab):
    _, inside = enter(lab, "-g", "1", user=ALICE)
    lab.refusal("run", "--no-wait", "true", env=inside, user=BOB, status=75)


def test_once_the_lease_has_ended_its_mask_is_the_pool(lab):
    parent, inside = enter(lab, "-g", "2")
    parent.finish()
    lab.hold("-g", "2")
    lab.refusal("run", "--no-wait", "true", env=inside, status=75)


@pytest.mark.unsanitized
def test_a_job_does_not_wait_for_its_own_context(single):
    script = ("import ctypes, subprocess; cuda = ctypes.CDLL('libcuda.so.1'); cuda.cuInit(0)\n"
              "assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0) == 0\n"
              "subprocess.run(['gpuset', 'run', '--no-wait', 'true'], check=True)")
    single.gpuset("run", "/usr/bin/python3", "-c", script)


def test_a_shared_lease_can_be_divided_and_stays_shared(single):
    single.hold("--share", command=WORK)
    parent, inside = enter(single, "--share")
    single.hold("--no-wait", env=inside)
    single.refusal("run", "--no-wait", "true", env=inside, status=75)
    parent.crash()
    assert single.states() == ["shared"]


def test_run_straight_into_run(lab):
    assert lab.lands_on("-g", "1,3", "gpuset", "run", "-g", "3") == "3"
