"""Every way in which today's gpuset does not do what the tests of release 0.1 expect.

There are two reasons for a difference, and no others. Each one replaces a piece of an old test, so
that the rest of that test still runs. REPAIRS change no expectation.

These wrong results of 0.1 are corrected too, though none of its tests saw them:

- The library heeded only the last `exclude=`, took `wait=` with `no-wait`, and did not wait in a
  Slurm step of one task.
- `reserve --pid` with `--for` got past max_reserve.
- A small display card was given unasked, and a sick card before a healthy one.
- Slurm's mask was read in CUDA's order, and `rank` left tasks with unbound masks on one card.
- A job file's `cd`, `export` and loops were lost, and a line could replace its mask.
- Python's `wait=True` waited for one second, and a released card stayed in the mask.
- A limit in an unknown section of the configuration, such as [students], bound everybody.
"""
from dataclasses import dataclass

from cluster import MPICH_MPIRUN


@dataclass
class Difference:
    why: str
    file: str
    then: str
    now: str


class Wording(Difference):
    """A sentence for people reads differently."""


class Corrected(Difference):
    """Release 0.1's result was wrong."""


DIFFERENCES = [
    Corrected("A record of an unknown kind was taken for a job. It is now passed over.",
              "test_hostile_text.py", ', b"kind")', ")"),
    Corrected("An unknown key of the configuration stopped every command. It is now passed over.",
              "test_config.py", r'(b"\n\npateince = 1h", ":3: pateince: unknown key"), ', ""),
    Wording("A wait is explained by user, and not card by card.",
            "test_library.py", 'now: 0 is ")', 'now: 0,1,3,4 are yours")'),
    Corrected("A wide request kept every card from earlier small ones, though it had waited far "
              "less for each. It now goes first once it keeps a card.", "test_queue.py",
              '    small = [lab.enqueue(user=user) for user in (BOB, CAROL) * 10]\n',
              '    jobs.pop().finish()\n    large.says("free")\n'
              '    small = [lab.enqueue(user=user) for user in (BOB, CAROL) * 10]\n'),
    Wording("A wait line that would not fit leaves out the request's ID.", "test_queue.py",
            'small[0].says(f"kept for {ALICE}\'s request")',
            'assert f"kept for {ALICE}" in small[0].reason'),
    Corrected("Cards were kept idle behind an old job, from its owner for good and from others for "
              "`patience` each. They are now given at once.", "test_queue.py",
              """    assert "kept for" in lab.refusal("run", "-q", "--wait", "1s", "true", \
user=DAVE, status=75)
    others = [lab.enqueue(user=BOB) for _ in range(3)]
    assert "kept for" in others[0].reason
""", """    lab.gpuset("run", "-q", "--wait", "9s", "true", user=DAVE)
    others = [lab.start(user=BOB) for _ in range(3)]
"""),
    Corrected("The same: a card that came free was kept idle, though the other jobs were old.",
              "test_queue.py", '    small.says("kept for")\n',
              "    small.line(), small.finish()\n"),
    Corrected("A table in a pipe was cut at 80 columns, so that grep missed. It is now whole.",
              "test_ls.py", "    assert max(map(len, lines)) <= 80\n",
              '    assert "long " * 39 in "".join(lines)\n'),
    Corrected("A large renderer on the display's card was taken for the desktop.", "test_ls.py",
              'graphics blender 2G", "free")', 'graphics blender 2G", "busy")'),
    Corrected("`ps` did not tell an intruder from a lease's own process. It has a key for that.",
              "test_ps.py", '"outside_lease": False,',
              '"outside_lease": False, "intruder": False,'),
    Corrected("One hung card made all cards useless. Now only a driver that hangs on several does.",
              "test_library.py", '"[gpu 1]\\nfault = hung"', '"[gpu 0-3]\\nfault = hung"'),
    Corrected("The same.", "test_drivers.py", '"[gpu 2]\\nfault = hung"',
              '"[gpu 0-3]\\nfault = hung"'),
    Corrected("A count joined MIG instances and whole cards that nobody had named.",
              "test_numbering.py", "that leaves only 4 GPUs;", "that leaves only 1 GPU;"),
    Corrected("systemd-tmpfiles aged live leases out. It spares a file that is sticky.",
              "test_run.py", "[(0o644, ALICE)]", "[(0o1644, ALICE)]"),
    Corrected("Who had held a card was kept nowhere. The state folder now has a folder for that.",
              "test_run.py", "for f in folder.iterdir()]", 'for f in folder.glob("*-*")]'),
    Corrected("The same.", "test_config.py", '"configured").iterdir()',
              '"configured").glob("*-*")'),
    Corrected("A line's work in the background was killed, and the line passed. It is waited for.",
              "test_batch.py", '$! >>pids)"] * 3)\n    lab.gpuset("batch", "jobs")',
              '$! >>pids)"] * 3)\n    lab.gpuset("batch", "--time-limit", "1s", "jobs", status=1)'),
    Wording("A detached job's log ends with its result.", "test_supervise.py",
            r'Path(log).read_text().endswith(f"\n{lease}\n")',
            r'f"\n{lease}\n" in Path(log).read_text()'),
    Corrected("A shell's lease ended under its job in the background. Its watcher now has a lock.",
              "test_faults.py", '*rebooted) == ["leased", "free",',
              '*rebooted) == ["leased", "leased",'),
    Corrected("The same watcher removes an ended job's record, so the test ends it to keep one.",
              "test_faults.py", "echo $$; exec sleep 0.02",
              'echo $$; kill -9 $(sed -n s/^watcher=//p "$GPUSET_STATE_DIR"/*.lease | tail -n 1); '
              "exec sleep 0.02"),
    Corrected("A dead waiter kept cards while its forked child had the lock. The lock alone now "
              "counts only for a waiter in another container.", "test_old_formats.py",
              "    files = [path.open()",
              '    waiter, = lab.state.glob("*.wait")\n'
              '    waiter.write_text(waiter.read_text().replace("pidns=4", "pidns=5"))\n'
              "    files = [path.open()"),
    Corrected("Limits bound root too, who must be able to hold every card. Root is now exempt.",
              "test_reserve.py", 'lab.refusal("reserve", *words)',
              'lab.refusal("reserve", *words, user=ALICE)'),
    Corrected("The same.", "test_queue.py",
              '"max_gpus_per_user" in lab.refusal("run", "-n", "3", "true")',
              '"max_gpus_per_user" in lab.refusal("run", "-n", "3", "true", user=ALICE)'),
]

# Changes to tests of release 0.1 that failed now and then, for a reason outside gpuset.
REPAIRS = [
    Difference("MPICH's mpirun can die when its input ends.",
               "cluster.py", '("mpirun.mpich",)', repr(MPICH_MPIRUN)),
]

# Tests of release 0.1 that are not run, and what they check in place of the product's behaviour.
NOT_ABOUT_BEHAVIOUR = {
    "gpu": "a real card",
    "test_abi.py": "its source, against NVIDIA's headers",
    "test_fuzz_seeds.py": "its source, through the fuzz targets",
    "test_model.py": "its Spin model",
    "test_packages.py": "the packages that its source builds",
    "test_project.py::test_unit": "its source, through cmocka",
    "test_project.py::test_the_layer_check": "its source's layers",
    "test_library.py::test_exactly_the_headers_functions_are_exported":
        "that no function is ever added; today's test holds 0.1's to their symbol version",
    "test_drivers.py::test_a_slow_driver_gets_a_note_and_its_helper_dies_with_the_launcher":
        "it finds the helper as the launcher's child; today's copy finds it by its session",
    "test_docs.py::test_the_man_pages_have_every_command_and_option": "its man pages",
    "test_drivers.py::test_huge_pages_are_asked_for_nvmls_data_and_nothing_of_the_job":
        "advice to the kernel, which no output or status showed, and which is no longer given",
}
