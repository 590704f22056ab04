"""scripts/check-layers fails when it should."""
import shutil
import subprocess

import pytest

from harness import ROOT


@pytest.mark.unsanitized
@pytest.mark.parametrize("line, sound", [
    ('#include "base/base.h"', True), ('#include "cli/output.h"', False),
    ('#include "driver/nvml.h"', False), ("void f(void) { exit(1); }", False)])
def test_the_layer_check(tmp_path, line, sound):
    shutil.copytree(ROOT / "src", tmp_path / "src")
    (tmp_path / "src/plan/new.c").write_text(line + "\n")
    done = subprocess.run([ROOT / "scripts/check-layers", tmp_path], capture_output=True)
    assert (done.returncode == 0) == sound
