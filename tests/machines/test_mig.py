"""MIG instances."""
import pytest

from harness import WORK

OLD = "[machine]\ndriver = 535.104.05"


def test_instances_are_named_leased_and_masked_one_by_one(simulate):
    machine = simulate("mig")
    uuids = [gpu["uuid"] for gpu in machine.gpus()]
    assert machine.lands_on("-g", uuids[2][:12]) == "0:2"
    assert machine.lands_on("-g", "0", "-n", "1", "--mem", "30G") == "0:0"
    assert machine.lands_on("--exclude", "0") == "1"
    assert machine.gpuset("run", "-g", "1", "printenv", "CUDA_VISIBLE_DEVICES").stdout == \
        f"{uuids[3]}\n"
    assert "MIG" in machine.refusal("run", "--ids", "index", "true")
    assert machine.lands_on("-n", "all", env={"CUDA_VISIBLE_DEVICES": uuids[1]}) == "0:1"
    machine.intrude(1)
    assert machine.states() == ["free", "busy", "free", "free"]
    assert {machine.hold(command=WORK).gpus.split()[0] for _ in range(3)} == set(uuids) - {uuids[1]}
    machine.refusal("run", "--no-wait", "true", status=75)


def test_a_process_gets_several_only_where_the_driver_shows_them(simulate):
    assert simulate("mig").lands_on("-g", "0:2,1,0:0") == "0:2,1,0:0"
    old = simulate("mig", OLD)
    assert old.lands_on("-g", "0:2") == "0:2"
    for gpus in ("0:0,0:1", "1,0:1"):
        assert "only alone" in old.refusal("run", "-g", gpus, "true")


@pytest.mark.parametrize("text", ["", OLD])
def test_ranks_get_an_instance_each_on_any_driver(simulate, text):
    machine = simulate("mig", text)
    ranks = [machine.spawn("gpuset", "rank", *WORK,
                           env={"MPI_LOCALRANKID": str(rank), "MPI_LOCALNRANKS": "4"})
             for rank in range(4)]
    assert [rank.line().split()[0] for rank in ranks] == [gpu["uuid"] for gpu in machine.gpus()]


def test_an_instance_cannot_be_hidden_from_its_neighbour(simulate):
    assert "whole cards" in simulate("mig").refusal("run", "-g", "0:1", "--hide", "true")
