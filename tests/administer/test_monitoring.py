"""metrics, usage --sample, and the units that run them."""
import json
import re
import shlex
import shutil
import time

import pytest

from harness import ALICE, BOB, CAROL, ROOT, WORK
from other_times import date_moved

pytestmark = pytest.mark.root

UNITS = ROOT / "packaging/systemd"
QUERY = "sum by (user) (gpuset_user_gpus_held) > 0"


def metrics(machine):
    lines = machine.gpuset("metrics").stdout.splitlines()
    return {name: float(value) for name, _, value in
            (line.removeprefix("gpuset_").rpartition(" ") for line in lines if line[0] != "#")}


def run_unit(machine, name, **env):
    command, = re.findall("^ExecStart=(.*)", (UNITS / f"gpuset-{name}.service").read_text(), re.M)
    machine.call(*shlex.split(command.replace("$$", "$")), env=env)


def test_cards_and_users(department):
    department.change("[gpu 3]\nfault = lost\n[gpu 2]\necc_errors = 1")
    department.hold("-g", "0,1", command=(*WORK, "--mem", "2G"), user=ALICE)
    department.enqueue("-g", "0", user=BOB), department.enqueue("-g", "1", user=BOB)
    found = department.until(lambda: (now := metrics(department)).get('gpu_idle_seconds{gpu="1"}')
                             and now['user_oldest_wait_seconds{user="bob"}'] and now)
    assert {name for name, value in found.items() if value and re.match("gpu_state", name)} == {
        f'gpu_state{{gpu="{gpu}",state="{state}"}}'
        for gpu, state in enumerate(["leased", "leased", "free", "unavailable"])}
    assert found['gpu_health{gpu="2",health="degraded"}'] == 1
    assert found['gpu_memory_used_bytes{gpu="0"}'] == department.gpu(0)["memory_used"] > 2 << 30
    assert 'gpu_memory_used_bytes{gpu="3"}' not in found
    assert (found['user_gpus_held{user="alice"}'], found['user_waiters{user="bob"}']) == (2, 2)
    department.change("[machine]\nnvml_error = 9")
    found = metrics(department)
    assert (found["driver_up"], found['user_gpus_held{user="alice"}']) == (0, 2)


@pytest.mark.needs("promtool")
def test_labels_are_bounded_and_text_stays_text(department):
    department.change('[gpu 0]\nname = a"b\\x5c\\x0a\\xff}')
    with (department.etc / "passwd").open("a") as users:
        users.write('LAB\\o"neil:x:63000:63000::/:/bin/sh\n')
    department.gpuset("reserve", "--share", "--for", "1h", user=63000)
    department.sh("for uid in $(seq 63001 63110); do setpriv --reuid $uid gpuset reserve -q "
                  "--share --for 1h; done")
    department.call("promtool", "check", "metrics", input=department.gpuset("metrics").stdout)
    users = [name for name in metrics(department) if name.startswith("user_waiters")]
    assert len(users) == 101 and 'user_waiters{user="(others)"}' in users


@pytest.mark.unsanitized
@pytest.mark.needs("prometheus", "prometheus-node-exporter", "promtool", "ip")
def test_prometheus_scrapes_them_through_node_exporter(department):
    department.hold("-n", "3", user=ALICE)
    run_unit(department, "metrics", FOLDER=str(department.folder))
    (department.folder / "prometheus.yml").write_text(
        "scrape_configs:\n- job_name: node\n  scrape_interval: 1s\n"
        "  static_configs: [{targets: ['127.0.0.1:9100']}]\n")
    servers = department.spawn("unshare", "-n", "sh", "-ec", """ip link set lo up; echo
prometheus-node-exporter --web.listen-address=127.0.0.1:9100 --collector.disable-defaults \\
    --collector.textfile --collector.textfile.directory=. 2>exporter.log &
exec prometheus --web.listen-address=127.0.0.1:9090 --config.file=prometheus.yml \\
    --storage.tsdb.path=data 2>prometheus.log""")
    servers.line()

    def answer():
        return json.loads(department.call(
            "nsenter", "-t", servers.pid, "-n", "promtool", "query", "instant", "-o", "json",
            "http://127.0.0.1:9090", QUERY, status=None).stdout or "[]")

    department.patience = 90
    series, = department.until(answer)
    assert (series["metric"], series["value"][1]) == ({"user": "alice"}, "3")


@pytest.mark.needs("systemd-analyze")
def test_systemd_accepts_the_units(department):
    units = [shutil.copy(unit, department.folder) for unit in UNITS.iterdir()]
    done = department.call("systemd-analyze", "verify", "--man=no", *units)
    assert len(units) == 4 and "gpuset" not in done.stdout + done.stderr


def test_samples_add_the_use_that_has_no_lease(department):
    department.hold("-g", "0", command=WORK, user=ALICE)
    department.intrude(1, user=BOB), department.intrude(1, user=BOB)
    department.intrude(2, user=BOB)

    def unleased(**env):
        return {row["user"]: row["unleased"] for row in department.json("usage", env=env)["usage"]}

    assert unleased() == {"alice": None}
    assert "root" in department.refusal("usage", "--sample", user=CAROL, status=1)
    began = time.monotonic()
    department.until(lambda: run_unit(department, "sample") or unleased().get("bob", 0) > 2)
    found = unleased()
    assert found["alice"] == 0 and found["bob"] <= 2 * (time.monotonic() - began)
    run_unit(department, "sample", **date_moved(department, 3600))  # what ran till then is unknown
    assert unleased(**date_moved(department, 3700))["bob"] == found["bob"]
