"""docs/administering.md, from top to bottom."""
import re

import pytest

from harness import ALICE, BOB, ROOT


@pytest.mark.root
def test_the_guide_runs(department):
    intruder = department.intrude(2, user=BOB)
    department.gpuset("run", "true", user=ALICE)
    for excused, script in re.findall(r"(<!-- not run.*?-->\n)?```sh\n(.*?)```",
                                      (ROOT / "docs/administering.md").read_text(), re.S):
        if "drain --wait" in script:
            intruder.finish()
        elif "kill --unleased" in script:
            intruder = department.intrude(2, user=BOB)
        if not excused:
            department.call("bash", "-ec", script)
    assert department.rules(ALICE) == \
        {"max_gpus_per_user": 1, "max_reserve": 86400, "max_time": 43200, "priority": 1}
    queue = department.json("queue")
    assert [booking["group"] for booking in queue["bookings"]] == ["students"]
    assert "drains" not in queue and "please use gpuset run" in intruder.says("ending")
    assert (department.folder / "report.csv").read_text().startswith("user,held,")
