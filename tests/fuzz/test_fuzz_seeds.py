"""The fuzz targets' checks hold on their seeds, which include all that fuzzing has found."""
import subprocess

import pytest

from fuzz.seeds import write_seeds
from harness import BUILD, ROOT


@pytest.mark.parametrize("target", sorted(path.stem for path in ROOT.glob("tests/fuzz/*.c")))
def test_seeds(tmp_path, target):
    seeds = write_seeds(target, tmp_path)
    done = subprocess.run([BUILD / "tests/fuzz" / target, *seeds], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, f"{len(seeds)}\n"), done.stderr
