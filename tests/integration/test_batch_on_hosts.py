"""batch --hosts, with simulated servers behind a real sshd."""
import json
import os
import signal

import pytest

from following import await_start, gated, jobs, open_gate, read, write
from harness import is_alive
from servers import cut_at_acceptance

pytestmark = [pytest.mark.root, pytest.mark.needs("sshd", "ssh", "ip")]


def events(three, kind):
    return [event for event in map(json.loads, read(three.client, "jobs.logs/journal.jsonl"))
            if event["event"] == kind]


def await_calm(three):
    three.client.until(lambda: all(
        machine.states() == ["free"] and not machine.json("queue")["waiting"]
        and not any(map(is_alive, three.logins(name))) for name, machine in three.machines.items()))


def test_a_sweep_spreads_over_the_servers_with_one_connection_to_each(three):
    write(three.client, ["cd sub", "export WORD='a  \"b\"'", *(
        f"cd ..; {gated(n)}; echo {n} $GPUSET_TEST_HOST $GPUSET_GPUS \"$WORD\" $TOKEN"
        for n in range(12)), "exit 3"])
    (three.folder / "sub").mkdir()
    batch = three.spawn("batch", "jobs", "--hosts", env={"TOKEN": "t"})
    await_start(three.client, 0, 1, 2)
    assert "jobs:" in three.machines["b"].gpuset("ls").stdout
    assert [line["state"] for line in jobs(three.client, "jobs")].count("running") == 3
    open_gate(three.client)
    assert batch.wait() == 1
    lines = jobs(three.client, "jobs")
    assert [line["status"] for line in lines] == [0] * 12 + [3]
    assert {line["host"] for line in lines} == set("abc")
    for number, line in enumerate(lines[:12]):
        assert three.gpuset("log", f"jobs:{line['line']}").stdout == \
            f'{number} {line["host"]} 0 a  "b" t\n'
    assert sorted(map(int, read(three.client, "began"))) == list(range(12))
    assert [len(three.logins(name)) for name in "abc"] == [1, 1, 1]
    await_calm(three)
    assert [file.name for file in (three.folder / "jobs.logs").glob(".*.log*")] == []


def test_a_script_keeps_its_order_and_its_state(three):
    write(three.client, ["#!/bin/bash", "set -e", "N=$(date +%N)", "echo $N >one", "cat one >two &",
                         "cat one >three &", "wait", "cmp two three && test $(cat two) = $N",
                         "false", "touch never"])
    three.gpuset("batch", "--hosts", "a,b", "--retries", "1", "jobs", status=1)
    assert [event["status"] for event in events(three, "end")] == [0, 0, 0, 0, 1, 1]
    assert not (three.folder / "never").exists()


def test_servers_that_cannot_serve_are_named_once_and_passed_over(three, simulate):
    three.machines["a"].hold()
    three.add("bare", "exit 127")
    three.add("hung", "exec cat >/dev/null")
    three.add_machine("small", simulate(text="[gpu 0]\nmemory = 4G"))
    write(three.client, [gated(1), *["true"] * 5])
    batch = three.spawn("batch", "--hosts", "dead,bare,hung,small,a,b", "--timeout", "5s",
                        "--mem", "9G", "jobs")
    causes = {"dead": "refused", "bare": "not found", "hung": "no answer",
              "small": "less than --mem", "a": "wait"}
    said = {}
    while set(said) != set(causes):
        _, host, *news = batch.says("gpuset: ").split(": ", 2)
        assert host not in said
        said.update({host: news[0]} if host in causes else {})
    assert all(causes[host] in said[host] for host in causes), said
    open_gate(three.client)
    assert batch.wait() == 0 and batch.stderr.read().count(b"\n") == 1
    assert {event["host"] for event in events(three, "end")} == {"b"}


def test_with_no_server_left_it_says_so(three):
    three.machines["a"].hold()
    write(three.client, ["touch ran"])
    said = three.gpuset("batch", "--hosts", "dead,a", "--no-wait", "jobs", status=1).stderr
    assert "no server can run its lines now" in said and not (three.folder / "ran").exists()
    assert "write 'gpuset batch jobs --hosts'" in three.client.refusal("batch", "--hosts", "jobs",
                                                                       status=2)
    three.gpuset("batch", "--resume", "jobs", "--hosts")


def test_a_server_that_does_not_see_the_logs_runs_nothing(three, simulate):
    (three.folder / "jobs.logs").mkdir()
    three.add_machine("apart", simulate(text="[gpu 0]\nmemory = 80G"), through=(
        f"unshare -m sh -c 'mount -t tmpfs none {three.folder}/jobs.logs; exec \"$@\"' sh"))
    write(three.client, ["echo once >>ran"])
    assert "does not see" in three.gpuset("batch", "--hosts", "apart", "jobs", status=1).stderr
    three.gpuset("batch", "--resume", "--hosts", "apart,a", "jobs")
    assert read(three.client, "ran") == ["once"]


def test_a_lost_connection_loses_no_result_and_runs_nothing_twice(three):
    write(three.client, [f"{gated(1)}; exit 4", gated(2), gated(3), gated(4)])
    batch = three.spawn("batch", "--hosts", "a,b", "jobs")
    await_start(three.client, 1, 2)
    three.cut("a")
    three.cut("b")
    for _ in "ab":
        batch.says("the connection was lost")
    open_gate(three.client)
    assert batch.wait() == 1 and sorted(read(three.client, "began")) == list("1234")
    assert [line["status"] for line in jobs(three.client, "jobs")] == [4, 0, 0, 0]


@pytest.mark.parametrize("arrives", [False, True])
def test_a_line_whose_server_is_lost_as_it_is_sent_runs_once(three, simulate, arrives):
    three.add_machine("shaky", simulate(text="[gpu 0]\nmemory = 80G"),
                      through=cut_at_acceptance(three.folder, arrives))
    holder = three.machines["a"].hold()
    write(three.client, ["echo once >>ran"])
    batch = three.spawn("batch", "--hosts", "shaky,a", "jobs")
    batch.says("the connection was lost")
    holder.finish()
    assert batch.wait() == 0 and read(three.client, "ran") == ["once"]
    assert [line["state"] for line in jobs(three.client, "jobs")] == ["passed"]


def test_a_batch_that_is_killed_resumes_without_repeating_what_runs(three):
    write(three.client, [gated(1), gated(2), gated(3)])
    batch = three.spawn("batch", "--hosts", "a,b", "jobs")
    await_start(three.client, 1, 2)
    batch.kill()
    batch.wait()
    resumed = three.spawn("batch", "--resume", "--hosts", "c", "jobs")
    await_start(three.client, 3)
    open_gate(three.client)
    assert resumed.wait() == 0 and sorted(read(three.client, "began")) == list("123")
    await_calm(three)


def test_kill_mine_ends_what_waits_here_for_other_servers(three):
    write(three.client, [gated(1), gated(2)])
    three.gpuset("batch", "--detach", "--hosts", "b", "jobs")
    await_start(three.client, 1)
    three.gpuset("run", "--detach", "--hosts", "b", "--name", "one", "--", "sh", "-c", gated(3))
    three.gpuset("kill", "--mine", "--yes")
    assert [job["state"] for job in jobs(three.client, "one")] == ["cancelled"]
    await_calm(three)
    assert read(three.client, "began") == ["1"]


def test_a_line_on_a_server_that_stays_away_is_not_guessed_at(three):
    write(three.client, [gated(1)])
    three.gpuset("batch", "--detach", "--hosts", "a", "jobs")
    await_start(three.client, 1)
    (three.folder / "a.sh").write_text("exit 255")
    three.cut("a")
    three.client.until(lambda: "may still be running" in three.gpuset("log", "jobs").stdout)
    three.gpuset("kill", "jobs:1")
    three.gpuset("wait", "jobs", status=1)
    assert read(three.client, "began") == ["1"]
    open_gate(three.client)


def test_a_line_that_its_server_has_lost_has_failed(three):
    write(three.client, [f"echo $$ $PPID >pids; {gated(1)}"])
    batch = three.spawn("batch", "--hosts", "a", "jobs")
    await_start(three.client, 1)
    for pid in reversed(read(three.client, "pids")[0].split()):
        os.kill(int(pid), signal.SIGKILL)
    assert batch.wait() == 1 and jobs(three.client, "jobs")[0]["cause"] == "its server has lost it"


@pytest.mark.parametrize("how", ["ctrl-c", "kill"])
def test_ending_the_batch_ends_its_lines(three, how):
    write(three.client, [gated(n) for n in range(5)])
    batch = three.spawn("batch", "jobs", "--hosts")
    await_start(three.client, 0, 1, 2)
    three.gpuset("kill", "jobs:1")
    await_start(three.client, 3)
    if how == "kill":
        three.gpuset("kill", "jobs")
    else:
        os.killpg(batch.pid, signal.SIGINT)
    assert batch.wait() < 0
    await_calm(three)
    assert read(three.client, "done") == [] and len(events(three, "end")) == 4
    open_gate(three.client)
    three.gpuset("batch", "--resume", "jobs", "--hosts")
    assert sorted(read(three.client, "done")) == list("01234")


def test_failed_lines_run_again_on_the_servers(three):
    write(three.client, ["true", "test -e mended && echo $GPUSET_TEST_HOST >ran"])
    three.gpuset("batch", "--hosts", "b", "jobs", status=1)
    (three.folder / "mended").touch()
    three.gpuset("rerun", "--failed", "jobs")
    three.gpuset("wait", "jobs")
    assert read(three.client, "ran") == ["b"]


def test_lines_that_the_batch_has_lost_sight_of_can_still_be_ended(three):
    write(three.client, [gated(1), gated(2)])
    batch = three.spawn("batch", "--retries", "1", "--hosts", "a,b", "jobs")
    await_start(three.client, 1, 2)
    for name in "ab":
        three.cut(name)
        batch.says("connection was lost")
    three.gpuset("kill", "jobs:1")
    three.client.until(lambda: len(events(three, "end")) == 1)
    os.killpg(batch.pid, signal.SIGINT)
    assert batch.wait() < 0 and "given up" not in batch.stderr.read().decode()
    await_calm(three)
    assert sorted(read(three.client, "began")) == ["1", "2"] and read(three.client, "done") == []
