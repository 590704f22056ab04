import shutil

import pytest

import amd_oracle
from harness import Simulator

NODES = "sys/class/kfd/kfd/topology/nodes"


@pytest.fixture(scope="session")
def roots(tmp_path_factory):
    if not amd_oracle.SOURCES.exists():
        pytest.skip("needs the recordings")
    return {}, tmp_path_factory.mktemp("amd")


@pytest.fixture
def recorded(roots, programs, tmp_path):
    """recorded("mi210"). With `own`, the test may change its files."""
    prepared, folder = roots
    machines = []

    def start(name, own=False):
        if name not in prepared:
            prepared[name] = amd_oracle.prepare(name, folder)
        root = prepared[name]
        if own:
            root = shutil.copytree(root, tmp_path / "root", symlinks=True)
        machines.append(amd_oracle.Recorded(programs, root, tmp_path))
        return machines[-1]

    yield start
    for machine in machines:
        machine.close()


@pytest.fixture(scope="session")
def hip(roots):
    """The words of a command that prints what the real HIP sees."""
    if not amd_oracle.ROCM.exists():
        pytest.skip("needs HIP in build/rocm, as .ci/run installs it")
    return amd_oracle.build_hip_lister(roots[1])


class AmdSimulator(Simulator):
    def card(self, gpu):
        return self.root / f"sys/class/drm/renderD{(130, 131, 129, 128)[gpu]}/device"

    def put(self, gpu, name, text):
        (self.card(gpu) / name).parent.mkdir(parents=True, exist_ok=True)
        (self.card(gpu) / name).write_text(text + "\n")

    def set_property(self, node, key, value):
        path = self.root / NODES / f"{node}/properties"
        values = dict(line.split() for line in path.read_text().splitlines())
        path.write_text("".join(f"{k} {v}\n" for k, v in {**values, key: value}.items()))


@pytest.fixture
def amd(simulate):
    """Four MI210. GPUs 0 to 3 are HIP's 2, 3, 1 and 0, and KFD's nodes 3, 4, 2 and 1."""
    return simulate("amd", kind=AmdSimulator)
