"""env, in the real shells."""
import shutil

import pytest

from harness import ALICE, BOB

POSIX = ('eval "$(gpuset env {})"', "$?")
FORMS = {"bash": POSIX, "zsh": POSIX, "dash": POSIX, "fish": ("gpuset env {} | source", "$status"),
         "tcsh": ('eval "`gpuset env {}`"', "$status")}
SHELLS = [pytest.param(name, marks=pytest.mark.needs(name)) for name in FORMS]
PAUSE = "echo paused; head -n 1 >/dev/null"


def script(shell, *lines):
    """A line that is a tuple is a request, and is followed by its status."""
    form, status = FORMS[shell]
    return "\n".join(f"{form.format(line[0])}\necho {status}" if isinstance(line, tuple) else line
                     for line in lines) + "\n"


def start(machine, shell, *lines, **options):
    file = machine.folder / f"script{len(machine.jobs)}"
    file.write_text(script(shell, *lines))
    return machine.spawn(shell, file, **options)


def lines(job, count):
    return [job.line() for _ in range(count)]


def holders(machine):
    return [(lease["gpus"], lease["pid"]) for lease in machine.json("queue")["leases"]]


@pytest.mark.parametrize("shell", SHELLS)
def test_the_lease_is_the_shells_and_a_second_replaces_it(lab, shell):
    job = start(lab, shell, ("-g 1",), "gpuset-sim-job", PAUSE, ("-g 3,1",),
                "printenv CUDA_VISIBLE_DEVICES", PAUSE, "true")
    status, card, _ = lines(job, 3)
    assert status == "0" and card.startswith(lab.gpu(1)["uuid"])
    assert holders(lab) == [([1], job.pid)]
    job.type("")
    assert lines(job, 3) == ["0", "3,1", "paused"]
    assert holders(lab) == [([1, 3], job.pid)]
    job.finish()
    assert holders(lab) == []


@pytest.mark.parametrize("shell", SHELLS)
def test_unset_restores_what_was_there(lab, shell):
    before = {"CUDA_VISIBLE_DEVICES": "2,3", "NVIDIA_VISIBLE_DEVICES": "a 'b' $(c) !d\n`e`"}
    job = start(lab, shell, "env -0 >before", ("",), ("-n 2",), ("--unset",), ("--unset",),
                "env -0 >after", PAUSE, env=before)
    assert lines(job, 5) == ["0"] * 4 + ["paused"]
    old, new = (set((lab.folder / name).read_text().split("\0")) for name in ("before", "after"))
    assert old == new and holders(lab) == []


@pytest.mark.parametrize("shell", SHELLS)
def test_a_failure_fails_the_eval_and_keeps_the_old_lease(lab, shell):
    lab.hold("-g", "0")
    job = start(lab, shell, ("-g 1",), ("-g 9",), ("--bogus",), ("-g 0 --no-wait",),
                "printenv GPUSET_GPUS", PAUSE)
    assert lines(job, 6) == ["0", "125", "125", "75", "1", "paused"]
    assert ([1], job.pid) in holders(lab)


@pytest.mark.parametrize("shell", SHELLS)
def test_its_own_path_stays_text(lab, shell):
    folder = lab.folder / "it's a \\ $dir! `x` (y)"
    folder.mkdir()
    shutil.copy(lab.programs / "gpuset", folder)
    (lab.folder / "gpuset").symlink_to(folder / "gpuset")
    job = start(lab, shell, (f"--shell {shell} -g 2",), PAUSE,
                env={"PATH": f"{lab.folder}:{lab.env['PATH']}"})
    assert lines(job, 2) == ["0", "paused"] and holders(lab) == [([2], job.pid)]


@pytest.mark.parametrize("line", [
    'f() { gpuset env "$@" | cat; }; eval "$(f -g 2)"', 'eval "$(timeout 60 gpuset env -g 2)"',
    'eval "$(sh -c "gpuset env -g 2; true")"', "source <(gpuset env -g 2)",
    "set -eu; eval $(gpuset env -g 2)"])
def test_through_pipes_functions_and_wrappers(lab, line):
    job = start(lab, "bash", line, PAUSE, "true")
    assert job.line() == "paused" and holders(lab) == [([2], job.pid)]


def test_a_script_divides_its_callers_lease(lab):
    (lab.folder / "inner").write_text(script("bash", ("",), "echo $GPUSET_GPUS"))
    job = start(lab, "bash", ("-g 2,3",), "bash inner", PAUSE, "true")
    assert lines(job, 4) == ["0", "0", "2", "paused"] and holders(lab) == [([2, 3], job.pid)]


def test_output_that_is_never_evaluated_holds_nothing_for_long(lab):
    lab.gpuset("env")
    (lease,) = lab.json("queue")["leases"]
    assert lease["pid"] is None and lease["time_left"] <= 10


def test_eval_fails_if_env_is_killed_while_it_waits(single):
    single.hold()
    job = start(single, "dash", ("",))
    job.says("waiting")
    single.call("kill", "-9", single.json("queue")["waiting"][0]["pid"])
    assert job.line() == "1"


@pytest.mark.root
def test_two_shells_that_swap_cards_do_not_deadlock(lab):
    jobs = [start(lab, "bash", (f"-g {own}",), PAUSE, (f"-g {other}",), PAUSE, user=user)
            for own, other, user in ((0, 1, ALICE), (1, 0, BOB))]
    for job in jobs:
        assert lines(job, 2) == ["0", "paused"]
    for job in jobs:
        job.type("")
    for job in jobs:
        assert lines(job, 2) == ["0", "paused"]


@pytest.mark.parametrize("outer", [{}, {"CUDA_VISIBLE_DEVICES": "0,1,2"}])
@pytest.mark.parametrize("job, card", [("SLURM_JOB_ID=7", "3"), ("SLURM_JOB_ID=7", "0"), ("", "3")])
def test_values_saved_by_a_shell_that_has_gone_never_widen_a_mask(lab, outer, job, card):
    lab.sh('eval "$(gpuset env -g 0)"; export -p >saved', env=outer)
    lab.until(lambda: not holders(lab))
    for request in ("-n all", "--unset"):
        assert lab.sh(f'. ./saved; export {job} CUDA_VISIBLE_DEVICES={card}; '
                      f'eval "$(gpuset env {request})" && printenv CUDA_VISIBLE_DEVICES'
                      ).stdout.count(",") == 0
    assert lab.sh(f'. ./saved; export {job} CUDA_VISIBLE_DEVICES={card}; '
                  'eval "$(gpuset env -n all)" && printenv GPUSET_COUNT').stdout == "1\n"


def test_a_second_env_on_a_whole_node(lab):
    lab.configure("whole_nodes = yes\n")
    assert lab.sh('eval "$(gpuset env -g 0)" && eval "$(gpuset env -g 2)" && printenv GPUSET_GPUS',
                  env={"SLURM_JOB_ID": "1"}).stdout == "2\n"
