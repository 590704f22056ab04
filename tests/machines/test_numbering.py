"""The right card: numberings, inherited masks, and the names of GPUs."""
import pytest


def test_a_number_is_nvidia_smis_whatever_cudas_order(simulate):
    desktop = simulate("desktop")
    assert [(g["index"], g["cuda_index"]) for g in desktop.gpus()] == [(0, 1), (1, 0)]
    assert "2080" in desktop.gpuset("run", "-g", "0", "gpuset-sim-job").stdout
    assert "4090" in desktop.gpuset("run", "-g", "cuda:0", "gpuset-sim-job").stdout
    # What people do by hand lands on the other one.
    assert "4090" in desktop.call("gpuset-sim-job", env={"CUDA_VISIBLE_DEVICES": "0"}).stdout


@pytest.mark.parametrize("order, gpu", [(None, "1"), ("FASTEST_FIRST", "1"), ("PCI_BUS_ID", "0")])
def test_an_inherited_mask_is_read_in_the_inherited_order(simulate, order, gpu):
    env = {"CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": order}
    assert simulate("desktop").lands_on(env=env) == gpu


def test_an_inherited_mask_is_the_pool(lab):
    env = {"CUDA_VISIBLE_DEVICES": "2,3"}
    assert lab.lands_on(env=env) in ("2", "3")
    assert lab.lands_on("-g", "cuda:0", env=env) == "2"
    assert lab.lands_on("-n", "all", env=env) == "2,3"
    assert lab.lands_on("-n", "1", "-g", "0-2", env=env) == "2"
    assert lab.lands_on("-g", "0", "--ignore-mask", env=env) == "0"
    assert [gpu["cuda_index"] for gpu in lab.gpus(env=env)] == [None, None, 0, 1]
    for request in (["-g", "0"], ["-n", "3"]):
        message = lab.refusal("run", *request, "true", env=env)
        assert "CUDA_VISIBLE_DEVICES='2,3'" in message and "hides free GPUs 0,1" in message


def test_a_mask_that_makes_a_request_wait_is_named(lab):
    lab.hold("-g", "2")
    waiter = lab.enqueue(env={"CUDA_VISIBLE_DEVICES": "2"})
    assert "CUDA_VISIBLE_DEVICES='2'" in waiter.reason
    assert "hides free GPUs 0,1,3" in waiter.reason


@pytest.mark.parametrize("mask, fault", [
    ("0,1,2,3,0", "entry '0' repeats"), ("NoDevFiles", "entry 'NoDevFiles'"), ("", "empty"),
    ("7,0", "entry '7'"), ('"0"', "entry '\"0\"'")])
def test_a_mask_that_gives_no_gpu_says_which_entry_is_at_fault(lab, mask, fault):
    assert fault in lab.refusal("run", "true", env={"CUDA_VISIBLE_DEVICES": mask})


def test_a_bad_order_spoils_a_mask_but_is_mended_for_the_job(lab):
    assert lab.lands_on("-g", "3", env={"CUDA_DEVICE_ORDER": "pci_bus_id"}) == "3"
    assert "pci_bus_id" in lab.refusal(
        "run", "true", env={"CUDA_DEVICE_ORDER": "pci_bus_id", "CUDA_VISIBLE_DEVICES": "1"})


# As a real driver with one card read them.
ONE_DEVICE = ["0", "0,1", "0,-1", "0,-1,0", "0,", " 0", "0 ", "+0", "-0", "00", "0x0", "0abc",
              "0.5", "0 1", "0;1", "0-3", "0\r", "4294967296", "{u}", "GPU-{upper}", "{u:.5}",
              "{u}x", "{u} ", "GPU-{bare}", "MIG-{tail}", "0,{u}", "{u},0", "{u},GPU-ffff"]
NO_DEVICE = ["", "1", "-1", "1,0", ",0", '"0"', "[0]", "all", "none", "NoDevFiles", "cuda:0",
             "GPU-", " {u}", "gpu-{tail}", "{tail}"]
INVALID = ["0,0", "0, 0", "{u},{u}"]


def test_masks_are_read_as_measured_by_gpuset_and_by_the_simulator(single):
    uuid = single.gpu(0)["uuid"]
    parts = dict(u=uuid, tail=uuid[4:], upper=uuid[4:].upper(), bare=uuid[4:].replace("-", ""))
    for masks, error in ((ONE_DEVICE, None), (NO_DEVICE, 100), (INVALID, 101)):
        for mask in masks:
            env = {"CUDA_VISIBLE_DEVICES": mask.format(**parts)}
            cuda = single.call("gpuset-sim-job", "--list", env=env, status=1 if error else 0)
            assert f"error {error}" in cuda.stderr if error else cuda.stdout.count("\n") == 1, mask
            assert single.gpu(0, env=env)["cuda_index"] == (None if error else 0), mask


@pytest.mark.root
def test_leases_agree_across_a_cgroups_renumbering(lab):
    for minor in (0, 1, 3):
        (lab.root / f"dev/nvidia{minor}").chmod(0o600)
    confined = lab.hold(user=61001)
    assert confined.gpus == "0"
    assert lab.states() == ["free", "free", "leased", "free"]
    confined.finish()
    lab.hold("-g", "2")
    lab.refusal("run", "--no-wait", "true", user=61001, status=75)


def test_device_nodes_go_by_minor_number(simulate):
    machine = simulate("h100")
    assert machine.gpu(6)["minor"] == 0
    trainer = machine.intrude(6, "--workers", "1")
    trainer.crash()
    assert "orphans" in machine.gpu(6)["reason"]


def test_every_way_of_naming_a_gpu(simulate):
    machine = simulate("lab", "[gpu 2]\nuuid = GPU-af7b0000-0000-0000-0000-000000000002\n"
                              "[gpu 3]\nuuid = GPU-af7c0000-0000-0000-0000-000000000003")
    uuid, address = machine.gpu(2)["uuid"], machine.gpu(2)["pci_bus_id"]
    for name in ("2", "2-2", "cuda:2", uuid, "GPU-af7b", "gpu-AF7B", address, address[4:].lower(),
                 address[9:]):
        assert machine.lands_on("-g", name) == "2", name
    assert machine.lands_on("-g", "3, 0-1") == "3,0,1"
    assert f"CUDA_VISIBLE_DEVICES={uuid}\n" in \
        machine.gpuset("run", "-g", "GPU-af7b", "--ids", "uuid", "--dry-run").stdout
    assert "ambiguous, as it matches GPUs 2,3" in machine.refusal("run", "-g", "GPU-af7", "true")


def mask_of(machine, *request, **options):
    return machine.gpuset("run", *request, "printenv", "CUDA_VISIBLE_DEVICES",
                          **options).stdout.strip()


def test_the_mask_holds_uuids_only_where_an_index_could_mislead(simulate):
    lab, lost = simulate("lab"), simulate("lost")
    uuid = lab.gpu(2)["uuid"]
    assert mask_of(lab, "-g", "2") == "2"
    assert mask_of(lab, env={"CUDA_VISIBLE_DEVICES": uuid[:9]}) == uuid
    assert mask_of(lab, "-g", "2", env={"CUDA_MPS_PIPE_DIRECTORY": "/nowhere"}) == uuid
    assert mask_of(lost, "-g", "2") == uuid
    assert mask_of(lost, "-g", "2", "--ids", "index") == "1"
    assert lost.lands_on("-g", "2", "--ids", "index") == "2"
    assert lost.lands_on(env={"CUDA_VISIBLE_DEVICES": "1"}) == "2"


def test_exclusions_add_up_and_may_overlap(lab):
    assert lab.lands_on("--exclude", "0", "--exclude=1-2", "--exclude", "2", "--count=all") == "3"
    assert lab.lands_on("-g", "1", "--devices", "2", "--quiet") == "2"
    assert "too long" in lab.refusal("run", "--exclude", "0," * 20000 + "0", "true")


@pytest.mark.parametrize("name, words, env, told", [
    ("lab", "--exclude 1-3 -n 2", {}, "--exclude leaves only 1 GPU;"),
    ("lab", "-g 0,1 -n 3", {}, "-g names only 2 GPUs;"),
    ("mig", "-n 5", {}, "that leaves only 1 GPU;"),
    ("mig", "-g MIG-0000", {}, "ls -o label,uuid"),
    ("lab", "", {"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "pci_bus_id"},
     "mend or unset CUDA_DEVICE_ORDER"),
    ("lab", "-g 0", {"CUDA_VISIBLE_DEVICES": "3, 1"}, "allows only GPUs 1,3 and hides"),
    ("desktop", "-g 0", {"CUDA_VISIBLE_DEVICES": "0"}, "only GPU 1 (the mask has CUDA's numbers")])
def test_a_refusal_names_the_true_limit(simulate, name, words, env, told):
    assert told in simulate(name).refusal("run", *words.split(), "true", env=env)
