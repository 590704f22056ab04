"""check where no kernel can run. tests/gpu/test_fix.py has the rest."""
import json
import re

import pytest


def test_it_says_so_and_prints_no_figure(lab):
    done = lab.gpuset("check", "-g", "2", status=1)
    assert done.stdout == "GPU 2 (GTX 1080 Ti): FAILED\n"
    assert re.search("GPU 2: .*cannot run", done.stderr)
    results = json.loads(lab.gpuset("check", "-n", "2", "--json", status=1).stdout)["gpus"]
    assert [result["passed"] for result in results] == [False, False]
    assert {key for key, value in results[0].items() if value is not None} == \
        {"index", "label", "uuid", "name", "passed", "error"}
    assert set(lab.states()) == {"free"}


def test_it_takes_its_turn(single):
    holder = single.hold()
    assert f"job {holder.pid}" in single.refusal("check", "--no-wait", status=1)
    check = single.spawn("gpuset", "check")
    check.says("waiting for")
    holder.finish()
    assert check.line().endswith("FAILED")


@pytest.mark.parametrize("shape", ["0", "4x4", "4x4x4x4", "big", "9999999", ""])
def test_a_bad_matrix_size(lab, shape):
    assert "write N or MxNxK" in lab.refusal("check", "--matrix", shape, status=2)
