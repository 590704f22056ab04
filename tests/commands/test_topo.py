"""topo."""


def test_nvswitch_pcie_and_numa(simulate):
    gpus = simulate("h100").json("topo")["gpus"]
    assert [gpu["numa_node"] for gpu in gpus] == [0] * 4 + [1] * 4
    assert [(link["gpu"], link["nvlinks"], link["pcie"]) for link in gpus[0]["links"]] == \
        [(1, 18, "switch"), (2, 18, "numa_node"), (3, 18, "numa_node")] + \
        [(gpu, 18, "system") for gpu in range(4, 8)]
    assert gpus[0]["cpus"].startswith("0")


def test_the_matrix_has_nvidia_smis_names_and_explains_those_that_it_uses(simulate):
    machine = simulate("lab", "[gpu 0]\nnvlink = 1 1\n[gpu 2-3]\nnuma_node = 1\npcie_switch = 5")
    matrix, legend = machine.gpuset("topo").stdout.split("\n\n")
    assert [line.split()[:6] for line in matrix.splitlines()] == [line.split() for line in (
        "GPU 0 1 2 3 NUMA", "0 X NV2 SYS SYS 0", "1 NV2 X SYS SYS 0", "2 SYS SYS X PIX 1",
        "3 SYS SYS PIX X 1")]
    assert [line.split()[0] for line in legend.splitlines()] == ["NVn", "PIX", "SYS"]


def test_what_is_not_known_is_null(simulate):
    [gpu] = simulate("wsl2").json("topo")["gpus"]
    assert (gpu["numa_node"], gpu["cpus"], gpu["links"]) == (None, None, [])
    links = simulate("lab", "[gpu 1]\nfault = lost").json("topo")["gpus"][0]["links"]
    assert [link["nvlinks"] for link in links] == [None, 0, 0]
