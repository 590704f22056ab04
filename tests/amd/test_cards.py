"""What is read of AMD's cards, and which vendor a machine has."""
import json
import os
import shutil
import tarfile

import pytest

from harness import ALICE, WORK
from recordings import FOLDER

MIB, GIB = 2 ** 20, 2 ** 30
PROCESSES = "sys/class/kfd/kfd/proc"


def test_ls_has_both_numberings(amd):
    assert [line.split()[:3] for line in amd.gpuset("ls").stdout.splitlines()] == [
        ["GPU", "HIP", "NAME"], *([str(at), hip, "MI210"] for at, hip in enumerate("2310"))]
    assert {(gpu["vendor"], gpu["health"], gpu["state"]) for gpu in amd.gpus()} == \
        {("amd", "ok", "free")}
    assert amd.gpuset("ls", "-g", "hip:0", "-o", "index,hip,temp,power",
                      "--no-header").stdout.split() == ["3", "0", "36C", "41W"]
    assert amd.lands_on("-g", "hip:1") == amd.lands_on("-g", "cuda:1") == "2"


def test_no_command_speaks_of_the_other_vendor(amd):
    amd.hold(command=WORK)
    for command in ("ls", "ps", "info", "topo", "queue", "doctor", "jobs", "usage", "metrics"):
        done = amd.gpuset(command)
        text = (done.stdout + done.stderr).lower()
        assert text and not any(word in text for word in ("cuda", "nvidia", "nvlink")), text
    assert " hip:0 " in amd.gpuset("ps").stdout
    info, = amd.json("info", "-g", "0")["gpus"]
    assert (info["multiprocessors"], info["warp_size"], info["peers"]) == (104, 64, [1])


@pytest.mark.skipif(not FOLDER.exists(), reason="needs the recordings")
def test_a_recorded_vegas_own_files(amd):
    with tarfile.open(FOLDER / "amd-drm-card0.tar.xz") as tar:
        files = {os.path.basename(member.name): tar.extractfile(member).read().decode()
                 for member in tar if member.isfile()}
    for name, text in files.items():
        (amd.card(0) / name).write_text(text)
    gpu = amd.gpu(0)
    assert [gpu[key] for key in ("memory_total", "memory_used", "utilization")] == \
        [int(files[name]) for name in ("mem_info_vram_total", "mem_info_vram_used",
                                       "gpu_busy_percent")]


def test_only_memory_or_a_queue_puts_a_process_on_a_card(amd):
    job = amd.spawn(*WORK, "--mem", "3G", env={"HIP_VISIBLE_DEVICES": "1"})
    job.line()
    assert len(list((amd.root / PROCESSES / str(job.pid)).iterdir())) == 4
    assert amd.states() == ["free", "free", "busy", "free"]
    process, = amd.json("ps")["processes"]
    assert (process["pid"], process["gpu"], process["cuda_index"]) == (job.pid, 2, 0)
    assert 3 * GIB < process["memory_used"] <= amd.gpu(2)["memory_used"] < 4 * GIB
    job.crash()
    amd.until(lambda: amd.states() == ["free"] * 4)
    queue = amd.root / PROCESSES / f"{amd.spawn('cat').pid}/queues/0"
    queue.mkdir(parents=True)
    (queue / "gpuid").write_text("4001")
    assert amd.states() == ["free", "free", "free", "busy"]


def test_the_drivers_and_a_desktops_memory_leave_a_card_free(amd):
    amd.put(0, "mem_info_vram_used", str(284 * MIB))
    for gpu in 1, 2:
        amd.put(gpu, "mem_info_vram_used", str(900 * MIB))
    amd.put(1, "drm/card1/card1-DP-1/enabled", "enabled")
    amd.put(2, "drm/card2/card2-DP-1/enabled", "disabled")
    assert amd.states() == ["free", "free", "busy", "free"]
    assert [amd.hold().gpus for _ in range(3)][2] == "1"


def test_unknown_is_not_zero(amd):
    for name in ("gpu_busy_percent", "mem_info_vram_used"):
        (amd.card(0) / name).unlink()
    shutil.rmtree(amd.card(0) / "ras")
    shutil.rmtree(amd.root / PROCESSES)
    assert [amd.gpu(0)[key] for key in ("utilization", "memory_used", "health")] == [None] * 3


def bad_pages(letters):
    return "\n".join(f"{page:#010x} : 0x00001000 : {letter}" for page, letter in enumerate(letters))


@pytest.mark.parametrize("name, text, health, remedy", [
    ("gfx_err_count", "ue: 0\nce: 12", "ok", None),
    ("gfx_err_count", "Query currently inaccessible", "ok", None),
    ("gfx_err_count", "ue: 1\nce: 0", "degraded", "reboot"),
    ("umc_err_count", "ue: 0\nce: 0\nde: 2", "degraded", "reboot"),
    ("aca_umc", "ue: 0\nce: 5\nde: 0", "ok", None),
    ("aca_umc", "ue: 3\nce: 0\nde: 0", "degraded", "reboot"),
    ("gpu_vram_bad_pages", bad_pages("R"), "ok", None),
    ("gpu_vram_bad_pages", bad_pages("RP"), "degraded", "when the job"),
    ("gpu_vram_bad_pages", bad_pages("FF"), "degraded", "update the driver"),
    ("gpu_vram_bad_pages", bad_pages("RF"), "failed", "replace it")])
def test_health(amd, name, text, health, remedy):
    amd.put(0, f"ras/{name}", text)
    assert amd.gpu(0)["health"] == health
    assert (amd.lands_on() == "0") == (health == "ok")
    amd.gpuset("run", "-g", "0", "true", status=125 if health == "failed" else 0)
    findings = {finding["id"]: finding for finding in amd.json("doctor", status=None)["findings"]}
    assert (f"{health}_gpu" in findings) == (health != "ok")
    if remedy:
        assert remedy in findings[f"{health}_gpu"]["cause"]
        assert "reset" not in findings[f"{health}_gpu"]["fix"]


def test_a_card_whose_memory_files_read_0_has_in_use_what_its_processes_have(amd):
    """As an MI300A does."""
    amd.hold("-g", "0", "--share", command=(*WORK, "--mem", "60G"))
    for name in ("mem_info_vram_total", "mem_info_vram_used"):
        amd.put(0, name, "0")
    assert amd.gpu(0)["memory_used"] >= 60 * GIB
    amd.refusal("run", "--no-wait", "-g", "0", "--share", "--mem", "40G", "true", status=75)


def make_reading_hang(path):
    path.unlink()
    os.mkfifo(path)


def test_a_sleeping_card_is_not_woken(amd):
    amd.put(0, "power/runtime_status", "suspended")
    for name in ("gpu_busy_percent", "hwmon/hwmon0/temp1_input", "ras/umc_err_count"):
        make_reading_hang(amd.card(0) / name)
    gpu = amd.json("ls", "-o", "state,utilization,temperature")["gpus"][0]
    assert gpu == {"state": "free", "utilization": 0, "temperature": None}
    assert amd.lands_on("-g", "0") == "0"
    assert amd.call("gpuset-sim", "capture").stdout.count("gpu_busy_percent") == 3


def test_a_card_that_hangs_is_left_out(amd):
    amd.env["GPUSET_DRIVER_TIMEOUT"] = "4s"
    make_reading_hang(amd.card(1) / "mem_info_vram_used")
    assert amd.states() == ["free", "unavailable", "free", "free"]
    assert amd.lands_on("-n", "all") == "0,2,3"


@pytest.mark.parametrize("unique_id", [0, 77])
def test_cards_with_no_id_or_the_same_one_are_told_apart(amd, unique_id):
    for node in range(1, 5):
        amd.set_property(node, "unique_id", unique_id)
    assert amd.gpu(1)["uuid"] == f"GPU-{unique_id:016x}-000026000"
    assert sorted(amd.hold().gpus for _ in range(4)) == list("0123")
    amd.refusal("run", "-q", "--no-wait", "true", status=75)
    amd.end_jobs()
    assert amd.lands_on("-g", "3,0") == "3,0"
    assert "no UUID" in amd.refusal("run", "--ids", "uuid", "true")


@pytest.mark.unsanitized
@pytest.mark.parametrize("name, denied", [("mi210", [128, 130]), ("vega", [128]),
                                          ("mi308", [128, 129, 130, 137, 138, 139])])
def test_a_cgroup_changes_no_identity(recorded, name, denied):
    machine = recorded(name, own=True)
    if name == "mi308":
        (machine.root / "sys/class/drm/renderD136/device/current_compute_partition").write_text(
            "CPX\n")
    outside = {gpu["minor"]: gpu["uuid"] for gpu in machine.gpus()}
    inside = json.loads(machine.call(*machine.denying(denied), "gpuset", "--json").stdout)["gpus"]
    assert len(set(outside.values())) == len(outside)
    assert {gpu["minor"]: gpu["uuid"] for gpu in inside} == \
        {minor: uuid for minor, uuid in outside.items() if minor not in denied}


def test_a_set_keeps_to_one_hive_or_one_card(recorded):
    machine = recorded("mi210")
    assert sorted(machine.hold("-n", "4").gpus for _ in range(2)) == ["0,1,2,3", "4,5,6,7"]
    machine = recorded("mi308")
    machine.hold("-g", "5")
    assert len({int(gpu) // 4 for gpu in machine.hold("-n", "4").gpus.split(",")}) == 1
    assert machine.gpu(1)["memory_total"] // GIB in (47, 48)
    assert machine.gpuset("topo").stdout.splitlines()[1].split()[1:6] == \
        ["X", "CARD", "CARD", "CARD", "XGMI"]


def test_a_processors_graphics_are_given_only_when_asked_for(amd):
    for key, value in ("gfx_target_version", 100306), ("device_id", 0x164e), ("unique_id", 0):
        amd.set_property(3, key, value)
    assert amd.gpu(0)["name"] == "AMD gfx1036"
    assert amd.lands_on("-n", "all") == "1,2,3"
    assert "only if -g names it" in amd.refusal("run", "-n", "4", "true")
    amd.hold("-n", "3")
    amd.refusal("run", "-q", "--no-wait", "true", status=75)
    assert amd.lands_on("-g", "0") == "0"
    for node in 2, 4, 1:
        amd.set_property(node, "simd_count", 0)
    assert amd.lands_on() == "0"


def test_a_radeon_is_named_from_libdrms_list(amd):
    amd.set_property(3, "device_id", 0x744c)
    amd.put(0, "revision", "0xcc")
    (amd.root / "usr/share/libdrm").mkdir(parents=True)
    (amd.root / "usr/share/libdrm/amdgpu.ids").write_text(
        "744C,\tC8,\tAMD Radeon RX 7900 XTX\n744C,\tCC,\tAMD Radeon RX 7900 XT\n")
    assert amd.gpu(0)["name"] == "AMD Radeon RX 7900 XT"


@pytest.mark.root
@pytest.mark.parametrize("device", ["kfd", "dri/renderD129"])
def test_a_user_outside_the_group_is_told_so(amd, device):
    os.chown(amd.root / "dev" / device, 0, 44)
    (amd.root / "dev" / device).chmod(0o660)
    said = amd.refusal("run", "true", user=ALICE)
    assert f"/dev/{device}" in said and "add you to the group 'video'" in said
    assert amd.json("doctor", user=ALICE, status=1)["findings"][0]["id"] == "driver_denied"


def add_amd_cards(machine, amd):
    for folder in "sys/class", "dev/dri":
        shutil.copytree(amd.root / folder, machine.root / folder, symlinks=True)
    (machine.root / "dev/kfd").touch()


@pytest.mark.parametrize("breakage", ["", "nvml_error = 18", "nvml_error = 9", "no module"])
def test_nvidia_wins_even_if_its_driver_is_broken(simulate, amd, breakage):
    machine = simulate("lab", breakage.replace("no module", "nvml_error = 9"))
    if breakage == "no module":
        shutil.rmtree(machine.root / "sys/module")
        (machine.root / "dev/nvidiactl").unlink()

    def outcomes():
        calls = (machine.gpuset(*words, status=None) for words in (["ls"], ["run", "--dry-run"]))
        return [(done.returncode, done.stdout, done.stderr) for done in calls]

    before = outcomes()
    add_amd_cards(machine, amd)
    assert outcomes() == before and bool(before[0][0]) == bool(breakage)


def test_the_vendor_can_be_chosen(lab, amd):
    add_amd_cards(lab, amd)
    assert lab.json("ls", "--vendor", "amd")["gpus"][0]["vendor"] == "amd"
    assert "MI210" in lab.gpuset("--vendor", "amd", "run", "gpuset", "ls").stdout
    show = "gpuset -o vendor -g 0 --no-header"
    assert lab.sh(f'eval "$(gpuset env --vendor amd)"; {show}; eval "$(gpuset env)"; {show}; '
                  f'eval "$(gpuset env --unset)"; {show}; env | grep -c _VISIBLE; true'
                  ).stdout.split() == ["amd", "amd", "nvidia", "0"]
    lab.configure("vendor = AMD")
    assert lab.gpu(0)["vendor"] == "amd"
    assert lab.json("ls", "--vendor", "nvidia")["gpus"][0]["vendor"] == "nvidia"
    assert "write nvidia or amd" in lab.refusal("ls", "--vendor", "intel", status=2)


def test_amd_is_found_where_nvidias_library_does_not_load(amd):
    """The empty file hides the library of the machine that runs the tests."""
    (amd.folder / "libnvidia-ml.so.1").touch()
    unnamed = {"GPUSET_VENDOR": None, "LD_LIBRARY_PATH": str(amd.folder)}
    assert amd.gpu(0, env=unnamed)["vendor"] == "amd"


@pytest.mark.parametrize("name", ["amd", "mi308"])
def test_a_capture_gives_the_same_machine(simulate, recorded, amd, name):
    machine = amd if name == "amd" else recorded(name)
    copy = simulate(text=machine.call("gpuset-sim", "capture").stdout)
    for command in "ls", "topo", "info":
        assert copy.json(command) == machine.json(command)
    job = copy.hold("-g", "1", command=WORK)
    captured = copy.call("gpuset-sim", "capture").stdout
    assert f"proc/{job.pid}" not in captured and "sim-job" not in captured
    assert simulate(text=captured).states()[:2] == ["free", "busy"]


@pytest.mark.parametrize("entry", ["file = /../escaped x", "link = /dev ../..", "file = x"])
def test_a_machine_file_stays_inside_its_folder(amd, entry):
    (amd.folder / "odd.ini").write_text(f"[machine]\nvendor = amd\n[files]\n{entry}\n")
    assert "odd.ini:4" in amd.call("gpuset-sim", "odd.ini", "true", status=125).stderr
