"""Real machines, replayed from their recordings and held against what those say."""
import itertools
from pathlib import Path

import pytest

import recordings
from recordings import cards_of, instance_of, instances_of, processes_of, size_of

MIB = 1 << 20
FOUND = recordings.FOLDER.is_dir()
QUERIES = recordings.queries() if FOUND else {"none": None}
pytestmark = pytest.mark.skipif(not FOUND, reason="needs the recordings (GPUSET_RECORDINGS)")

# The recorded programs that belong to a desktop, model-labelled from their names.
DESKTOP = {"Xorg", "Xwayland", "gnome-shell", "kwin_wayland", "plasmashell", "plasma-keyboard",
           "xwaylandvideobridge", "test"}


def health_of(card):
    if card.get("Remapped Rows", "Pending") == "Yes":
        return "failed"
    sick = recordings.slowdown_of(card) != "none" or recordings.uncorrected_errors(card)
    return "degraded" if sick else "ok"


def expected_gpus(root):
    for index, card in enumerate(cards_of(root)):
        for number, part in list(enumerate(instances_of(card))) or [(None, card)]:
            own = [p for p in processes_of(card) if instance_of(card, p) == number]
            works = any(Path(p["Name"].split()[0]).name not in DESKTOP for p in own)
            yield {"index": index, "mig_index": number, "minor": int(card.get("Minor Number")),
                   "pci_bus_id": card.name.split()[1], "health": health_of(card),
                   "memory_total": part.mib("FB Memory Usage", "Total") * MIB,
                   "state": "unavailable" if health_of(card) == "failed" else
                            "busy" if works else "free"}, \
                part.mib("FB Memory Usage", "Used"), sorted(map(size_of, own))


@pytest.mark.parametrize("name", sorted(QUERIES))
def test_a_recorded_machine_reads_as_nvidia_smi_had_it(simulate, name):
    text, instances = QUERIES[name]
    root = recordings.parse_query(text)
    machine = simulate(text=recordings.machine_from_query(root, instances))
    gpus, expected = machine.gpus(), list(expected_gpus(root))
    assert len(cards_of(root)) == int(root.get("Attached GPUs")) and len(gpus) == len(expected)
    for gpu, (facts, used, sizes) in zip(gpus, expected):
        assert {key: gpu[key] for key in facts} == facts
        assert gpu["memory_used"] == used * MIB
        assert sorted(p["memory_used"] // MIB for p in gpu["processes"]) == sizes
    free = [gpu for gpu in gpus if gpu["state"] == "free"]
    if free:
        best = [gpu for gpu in free if gpu["health"] == "ok"] or free
        assert machine.lands_on("--no-wait") in [gpu["label"] for gpu in best]
    else:
        assert machine.gpuset("run", "--no-wait", "true", status=None).returncode in (75, 125)


def test_the_recordings_have_what_they_are_here_for():
    cards = [card for text, _ in QUERIES.values()
             for card in cards_of(recordings.parse_query(text))]
    assert {health_of(card) for card in cards} == {"ok", "degraded", "failed"}
    assert {p["Type"] for card in cards for p in processes_of(card)} == {"C", "G", "C+G"}
    assert max(len(instances_of(card)) for card in cards) >= 5


def pcie_between(a, b):
    if a["route"][0] != b["route"][0]:
        return "numa_node" if a["node"] == b["node"] else "system"
    return "switch" if a["route"][:-1] == b["route"][:-1] else "switches"


@pytest.mark.parametrize("library", ["current", "legacy"])
@pytest.mark.parametrize("name, speed, count", [("nvidiaDGX2.xml", 25000, 16),
                                                ("power8gpudistances.xml", 20000, 4)])
def test_links_are_as_hwloc_had_them(simulate, name, speed, count, library):
    topology = recordings.Topology(recordings.files_of("nvidia-hwloc")[name])
    machine = simulate(text=f"library = {library}\n{topology.machine(speed)}")
    gpus = machine.json("topo")["gpus"]
    assert [(gpu["uuid"], gpu["numa_node"]) for gpu in gpus] == \
        [(card["uuid"], card["node"]) for card in topology.cards] and len(gpus) == count
    links = {(gpu["index"], link["gpu"]): link for gpu in gpus for link in gpu["links"]}
    for (a, one), (b, other) in itertools.permutations(enumerate(topology.cards), 2):
        switched = sum(topology.links(one, "PCIDev", speed).values())
        assert links[a, b] == {
            "gpu": b, "pcie": pcie_between(one, other),
            "nvlinks": switched or topology.bandwidth[one["end"], other["end"]] // speed}
    a, b = map(int, machine.lands_on("-n", "2").split(","))
    assert links[a, b]["nvlinks"] == max(link["nvlinks"] for link in links.values()) > 0
