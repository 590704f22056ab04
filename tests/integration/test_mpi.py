"""rank under the real mpirun of Open MPI and of MPICH."""
import pytest

from cluster import MPI_PROGRAMS, MPIS, cards_of, compile_program, private_network, read_reports

pytestmark = [pytest.mark.root, pytest.mark.needs(*MPI_PROGRAMS), pytest.mark.unsanitized,
              pytest.mark.parametrize("mpi", MPIS, ids=lambda mpi: mpi.name)]


def mpirun(machine, mpi, ranks):
    return (*private_network(machine), *mpi.mpirun, "-n", ranks)


def test_ranks_avoid_a_busy_card_in_exclusive_mode(simulate, programs, mpi):
    machine = simulate("lab", "[gpu 0-3]\nmode = exclusive_process")
    machine.intrude(0)
    app = compile_program(programs, mpi)
    alone = machine.call(*mpirun(machine, mpi, 1), app, status=None)
    assert alone.returncode != 0 and "error 46" in alone.stderr
    done = machine.call(*mpirun(machine, mpi, 3), "gpuset", "rank", "--", app)
    cards, leases = read_reports(done.stdout, cards_of(machine))
    assert cards == ["1", "2", "3"] and len(leases) == 1
    machine.until(lambda: machine.states() == ["busy", "free", "free", "free"])
    done = machine.call(*mpirun(machine, mpi, 4), "gpuset", "rank", "touch", "ran", status=125)
    assert "--mps" in done.stderr and not (machine.folder / "ran").exists()


def test_all_ranks_on_one_named_card(simulate, programs, mpi):
    machine = simulate("desktop")
    done = machine.call(*mpirun(machine, mpi, 4), "gpuset", "rank", "-g", "0", "--",
                        compile_program(programs, mpi))
    cards, leases = read_reports(done.stdout, cards_of(machine))
    assert cards == ["0"] * 4 and len(leases) == 1


def test_ranks_divide_an_enclosing_lease(lab, programs, mpi):
    done = lab.gpuset("run", "-g", "3,1", "--", *mpirun(lab, mpi, 4), "gpuset", "rank", "--",
                      compile_program(programs, mpi))
    cards, leases = read_reports(done.stdout, cards_of(lab))
    assert cards == ["3", "3", "1", "1"] and len(leases) == 1


def test_two_jobs_that_start_together_do_not_mix(lab, mpi):
    """In one network, where they could meet, and behind a wrapper script."""
    words = mpirun(lab, mpi, 2)
    rank = "gpuset rank -q -- sh -c 'echo $GPUSET_LEASE $GPUSET_GPUS; " \
        "until test -e gate; do sleep 0.05; done'; true"
    # Open MPI's own folders race when two mpiruns make them at once.
    jobs = [lab.spawn(*words, "sh", "-c", rank, env={"TMPDIR": lab.sh("mktemp -d").stdout.strip()})
            for _ in range(2)]
    seen = [[job.line().split() for _ in range(2)] for job in jobs]
    assert [len({lease for lease, _ in ranks}) for ranks in seen] == [1, 1]
    assert sorted(gpu for ranks in seen for _, gpu in ranks) == list("0123")
    assert len(lab.json("queue")["leases"]) == 2
    (lab.folder / "gate").touch()
    assert [job.finish() for job in jobs] == [0, 0]
    lab.until(lambda: lab.states() == ["free"] * 4)
