"""Recordings of real machines, read as they are and turned into machine files."""
import os
import re
import tarfile
import xml.etree.ElementTree as ElementTree
from pathlib import Path

from harness import ROOT

FOLDER = Path(os.environ.get("GPUSET_RECORDINGS", ROOT.parent / "shared/recordings"))
KINDS = {"C": "compute", "G": "graphics", "C+G": "both"}
CAPABILITIES = {"Volta": 70, "Turing": 75, "Ampere": 86, "Ada Lovelace": 89, "Hopper": 90}


def files_of(archive):
    with tarfile.open(FOLDER / f"{archive}.tar.xz") as tar:
        return {Path(member.name).name: tar.extractfile(member).read().decode(errors="replace")
                for member in tar if member.isfile()}


def queries():
    """Each whole `nvidia-smi -q`, by name, with the MIG instances of `nvidia-smi -L`."""
    found = {name: (text, []) for name, text in files_of("nvidia-gpud").items()
             if not name.endswith(".invalid")}
    for name, text in files_of("nvidia-gpu-exporter").items():
        instances = re.findall(r"^  MIG (\S+) +Device +\d+: \(UUID: (\S+)\)", text, re.M)
        for phase, query in re.findall(r"^# (\w+) :: query \(-q\)\n.*?\n#+\n(.*?)^#", text,
                                       re.M | re.S):
            found[f"{name}:{phase}"] = query, instances
    return found


class Section:
    """A heading or a line of `nvidia-smi -q`, with what is indented under it."""

    def __init__(self, name="", value=""):
        self.name, self.value, self.parts = name, value, []

    def all(self, name):
        return [part for part in self.parts if part.name.lower().endswith(name.lower())]

    def get(self, *path):
        found = self.all(path[0])
        return (found[0].get(*path[1:]) if path[1:] else found[0].value) if found else ""

    def mib(self, *path):
        number = self.get(*path).split(" ")[0]
        return int(number) if number.isdigit() else None


def parse_query(text):
    root = Section()
    above = [(-1, root)]
    for line in filter(str.strip, text.splitlines()):
        depth = len(line) - len(line.lstrip())
        name, _, value = line.partition(" : ")
        while above[-1][0] >= depth:
            above.pop()
        section = Section(name.strip(), value.strip())
        above[-1][1].parts.append(section)
        above.append((depth, section))
    return root


def cards_of(root):
    return [part for part in root.parts if re.fullmatch(r"GPU [0-9A-F:.]+", part.name)]


def instances_of(card):
    return [device for devices in card.all("MIG Devices") or [card]
            for device in devices.all("MIG Device") if device.get("Index")]


def processes_of(card):
    """Each as a dictionary, whichever line the driver's version begins it with."""
    def lines(section):
        for part in section.parts:
            yield part
            yield from lines(part)
    processes = []
    for line in lines(card.all("Processes")[0]):
        if not processes or line.name in processes[-1]:
            processes.append({})
        processes[-1][line.name] = line.value
    return [process for process in processes if "Type" in process]


def slowdown_of(card):
    reasons = (card.all("Event Reasons") + card.all("Throttle Reasons"))[0]
    lines = {line.name: line.value for part in reasons.parts for line in [part, *part.parts]}
    for word, name in ("power_brake", "HW Power Brake Slowdown"), \
            ("thermal", "HW Thermal Slowdown"), ("hardware", "HW Slowdown"):
        if lines.get(name) == "Active":
            return word
    return "none"


def uncorrected_errors(card):
    counts = [line.value for errors in card.all("ECC Errors") for span in errors.all("Volatile")
              for line in span.parts if "Uncorrectable" in line.name]
    return sum(int(count) for count in counts if count.isdigit())


def instance_of(card, process):
    ids = [(device.get("GPU Instance ID"), device.get("Compute Instance ID"))
           for device in instances_of(card)]
    return ids.index((process["GPU instance ID"], process["Compute instance ID"])) if ids else None


def size_of(process):
    return int(process["Used GPU Memory"].split()[0])


def card_lines(card, instances):
    processes = processes_of(card)
    yield from (
        f"name = {card.get('Product Name')}", f"pci = {card.name.split()[1]}",
        f"minor = {card.get('Minor Number')}",
        f"capability = {CAPABILITIES[card.get('Product Architecture')]}",
        f"mode = {card.get('Compute Mode').lower()}", f"slowdown = {slowdown_of(card)}",
        f"display = {'yes' if card.get('Display Active') == 'Enabled' else 'no'}",
        f"ecc_errors = {uncorrected_errors(card)}")
    if not card.get("GPU UUID").startswith("GPU-00000000"):
        yield f"uuid = {card.get('GPU UUID')}"
    if card.get("Remapped Rows", "Pending") == "Yes":
        yield "remapping = pending"
    for device, (profile, _) in zip(instances_of(card), instances):
        its = sum(size_of(process) for process in processes
                  if process["GPU instance ID"] == device.get("GPU Instance ID"))
        yield (f"instance = {profile} {device.get('GPU Instance ID')} "
               f"{device.get('Device Attributes', 'Shared', 'Multiprocessor count')} "
               f"{device.mib('FB Memory Usage', 'Total')}M "
               f"{max(device.mib('FB Memory Usage', 'Used') - its, 0)}M")
    if not instances:
        yield f"memory = {card.mib('FB Memory Usage', 'Total')}M"
        yield f"reserved = {card.mib('FB Memory Usage', 'Reserved')}M"
        rest = card.mib("FB Memory Usage", "Used") - sum(map(size_of, processes))
        yield f"used = {max(rest, 0)}M"
    for process in processes:
        name = re.sub(r"[^\w.-]", "", Path(process["Name"].split()[0]).name)[:31]
        where = instance_of(card, process)
        yield (f"resident = {KINDS[process['Type']]} {name} {size_of(process)}M" +
               ("" if where is None else f" instance={where}"))


def machine_from_query(root, instances):
    lines = [f"driver = {root.get('Driver Version') or root.get('KMD Version')}"]
    for index, card in enumerate(cards_of(root)):
        lines += [f"[gpu {index}]", *card_lines(card, instances)]
    return "\n".join(lines)


class Topology:
    """hwloc's XML: the cards in bus order, where each hangs, and the NVLink bandwidths."""

    def __init__(self, text):
        root = ElementTree.fromstring(text)
        self.cards = []
        self.find_cards(root, [], None)
        self.cards.sort(key=lambda card: card["pci"])
        matrix = root.find("distances2hetero[@name='NVLinkBandwidth']")
        self.ends = " ".join(part.text for part in matrix.iter("indexes")).split()
        values = " ".join(part.text for part in matrix.iter("u64values")).split()
        self.bandwidth = {(a, b): int(values[i * len(self.ends) + j])
                          for i, a in enumerate(self.ends) for j, b in enumerate(self.ends)}

    def find_cards(self, element, route, node):
        for memory in element.findall("object[@type='NUMANode']"):
            node = int(memory.get("os_index"))
        for part in element.findall("object"):
            if part.get("name", "").startswith("nvml"):
                info = {line.get("name"): line.get("value") for line in part.iter("info")}
                self.cards.append({"pci": route[-1], "route": route[:-1], "node": node,
                                   "end": f"OSDev:{part.get('gp_index')}",
                                   "name": info["GPUModel"], "uuid": info["NVIDIAUUID"]})
            elif part.get("bridge_type") == "0-1":
                self.find_cards(part, ["pci" + part.get("bridge_pci").replace("[", "")[:7]], node)
            else:
                self.find_cards(part, route + [part.get("pci_busid")] * bool(route), node)

    def links(self, card, kind, speed):
        """How many links lead from a card to each end whose name begins with `kind`."""
        return {end: self.bandwidth[card["end"], end] // speed for end in self.ends
                if end.startswith(kind) and end != card["end"]}

    def machine(self, speed):
        lines = [f"nvswitch = {sum(self.links(self.cards[0], 'PCIDev', speed).values())}"]
        for index, card in enumerate(self.cards):
            peers = self.links(card, "OSDev", speed)
            lines += [f"[gpu {index}]", f"name = {card['name']}", f"uuid = {card['uuid']}",
                      f"pci = {card['pci']}", f"route = {'/'.join(card['route'])}",
                      f"numa_node = {card['node']}",
                      f"cpu_links = {sum(self.links(card, 'Package', speed).values())}"]
            lines += [f"nvlink = {number}" for number, other in enumerate(self.cards[:index])
                      for _ in range(peers[other["end"]])]
        return "\n".join(lines)
