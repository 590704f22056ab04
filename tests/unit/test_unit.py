"""Runs the cmocka programs of this folder."""
import subprocess

import pytest

from harness import BUILD, ROOT


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "tests/unit").glob("*.c")))
def test_unit(name):
    done = subprocess.run([BUILD / "tests/unit" / name], capture_output=True, text=True)
    assert done.returncode == 0 and "PASSED" in done.stderr, done.stdout + done.stderr
