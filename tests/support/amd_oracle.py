"""Recorded AMD machines, on which AMD's real HIP and rocm-smi run over a stand-in kernel."""
import os
import subprocess
import sys
import tarfile
from pathlib import Path

from harness import ROOT, Host
from recordings import FOLDER

SOURCES = FOLDER.parent / "amd-oracle"
ROCM, ROCM_SMI = ROOT / "build/rocm", ROOT / "build/rocm-smi"
TREES = {"mi210": "topo-mi210-xgmi-pcie", "mi308": "topology-parsing-mi308/topology",
         "mi300": "topo-mi300-cpx/topology", "vega": "topology-parsing/topology"}


def prepare(name, folder):
    """A root for GPUSET_SYSROOT, which is the stand-in's FAKE_ROOT too."""
    with tarfile.open(FOLDER / "amd-kfd-topologies.tar.xz") as tar:
        top = TREES[name].split("/")[0]
        tar.extractall(folder / "recorded", [item for item in tar if top in item.name.split("/")])
    if name == "vega":  # prepare.py needs a domain; and the copy is made a card with the same ID
        first, second = (folder / "recorded" / TREES[name] / f"nodes/{n}/properties" for n in "12")
        first.write_text(first.read_text() + "domain 0\n")
        second.write_text(first.read_text().replace("minor 128", "minor 129").replace("6400",
                                                                                      "768"))
    root = folder / name
    subprocess.run([sys.executable, SOURCES / "prepare.py", folder / "recorded" / TREES[name],
                    root],
                   check=True)
    (root / "dev/dri").mkdir(parents=True)
    for device in ("kfd", *(f"dri/{path.name}" for path in root.glob("sys/class/drm/renderD*"))):
        (root / "dev" / device).touch()
    return root


def build_hip_lister(folder):
    (folder / "include").mkdir()
    (folder / "include/drm").symlink_to(ROCM / "include/libdrm")
    subprocess.run(["cc", "-w", "-shared", "-fPIC", "-Iinclude", SOURCES / "shim.c", "-o",
                    "shim.so", "-ldl"], cwd=folder, check=True)
    subprocess.run(["cc", SOURCES / "hipls.c", "-o", "hipls", f"-L{ROCM}/lib", "-lamdhip64",
                    f"-Wl,-rpath,{ROCM}/lib,--allow-shlib-undefined"], cwd=folder, check=True)
    return "env", f"LD_PRELOAD={folder}/shim.so", str(folder / "hipls")


def address(gpu):
    return gpu["pci_bus_id"][4:].lower()


def addresses_in(answer):
    """Of a line like "err=0 n=1 0000:03:00.0/93bb3629c01aea1c"."""
    assert answer.startswith("err="), answer
    return [word.split("/")[0] for word in answer.split()[2:]]


class Recorded(Host):
    def __init__(self, programs, root, folder):
        super().__init__({"PATH": f"{programs}:{os.defpath}", "HOME": str(folder),
                          "GPUSET_SYSROOT": str(root), "FAKE_ROOT": str(root),
                          "GPUSET_STATE_DIR": str(folder / "state"), "GPUSET_CONFIG": "/dev/null",
                          "GPUSET_VENDOR": "amd",
                          **{k: v for k, v in os.environ.items() if k.endswith("SAN_OPTIONS")}},
                         folder)
        self.root = Path(root)

    def denying(self, minors):
        """Words that run a command as a device cgroup would: EPERM for these GPUs' files."""
        nodes = [path for path in self.root.glob("sys/class/kfd/kfd/topology/nodes/*/properties")
                 if any(f"drm_render_minor {minor}\n" in path.read_text() for minor in minors)]
        assert len(nodes) == len(minors)
        return ("strace", "-fqq", "-o", "/dev/null", "-e", "inject=openat:error=EPERM",
                *(f"-P{path}" for path in nodes))
