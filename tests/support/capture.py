"""What a machine and the replay of its capture must agree on."""
import json

CHANGING = ("host", "temperature", "power", "utilization", "processes", "reason", "leases")


def lasting(value):
    if isinstance(value, dict):
        return {key: lasting(part) for key, part in value.items() if key not in CHANGING}
    return list(map(lasting, value)) if isinstance(value, list) else value


def views(machine, *prefix):
    """The JSON of `ls`, `info` and `topo`, but for the readings that change."""
    return [lasting(json.loads(machine.call(*prefix, "gpuset", command, "--json",
                                            status=None).stdout))
            for command in ("ls", "info", "topo")]


def replay(machine):
    """The capture's text, and the views of its replay."""
    text = machine.call("gpuset-sim", "capture").stdout
    (machine.folder / "capture.ini").write_text(text)
    return text, views(machine, "gpuset-sim", "./capture.ini", "--")
