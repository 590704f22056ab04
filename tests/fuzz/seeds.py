"""Inputs that start each fuzzer off, and that the tests replay. `seeds.py FOLDER` writes them."""
import sys
from pathlib import Path

UUID = b"GPU-af7b0000-51b0-4c1d-9e00-000000000000"
RECORD = b"gpuset-lease 1\nid=7-abc\nkind=job\ngpus=" + UUID + b"\ncount=1\n"
STAT = b"7 (a) b) S 4 5 6 0 -1 4194304 0 0 0 0 0 0 0 0 20 0 1 0 %s 0\n"
EVENT = b'{"schema":1,"line":1,"key":"0000000000000abc.1","log":"1.log","event":%s}\n'

SEEDS = {
    "fuzz_mask": [
        b"", b"0,1", b"2,-1,0", b"0,0", b" +1x", b"4294967296", b"0\0PCI_BUS_ID", b"0\0fastest",
        UUID + b",GPU-af7c", b"GPU-af7", b"GPU-3,MIG-4",
        b"MIG-GPU-30000000-51b0-4c1d-9e00-000000000003/2/0"],
    "fuzz_gpu_list": [
        b"", b"1,0", b"0-3", b"0-999999", b"3:1", b"cuda:2", b"3b:00.0", b"0000:3c:00", UUID,
        b"gpu-AF7C, mig-4", b"MIG-GPU-3"],
    "fuzz_units": [
        b"", b"20G", b"1.5 GiB", b"512mb", b"1048576T", b"90", b"1h30m", b"2d 5min", b".5ms",
        b"3650d", b"9223372036854775807"],
    "fuzz_record": [
        RECORD,
        RECORD + b"boot=b\npidns=4\npid=7\nstart=8\nsince=9\nuntil=10\nconfirmed=1\nlabels=0\n",
        RECORD + b"waiting=1\nshare=1\nmemory=4096\nper_gpu=2\nnamed=1\nidle_since=1\n",
        RECORD + b"kind=reservation\nsharable_since=2\nnote=a\\nb\\\\\ncommand=\xff\x1b\nunti",
        RECORD + b"kind=shell\nparents=1-a,3-c\ninside_shared=1\n",
        RECORD + b"parents=7-abc\ngpus=" + UUID + b",GPU-af7c0000-51b0-4c1d-9e00-000000000001\n"],
    "fuzz_journal": [
        EVENT % b'"start","pid":7,"pid_start":8,"command":"\\u00e9"',
        EVENT % b'"end","status":0,"end":1.5,"interrupted":false',
        EVENT % b'"end","status":1,"log":"../x"', b'{"event":"en'],
    "fuzz_proc": [
        STAT % b"22", STAT % b"-1", STAT % b"99999999999999999999",
        STAT.replace(b" S ", b" Z ") % b"22", b") Z 1 (\n",
        "é漢\u202e\u0301\x85\x1b[2J".encode() + b"\xff\xe6\xbc"],
}


def write_seeds(target, folder):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"seed-{number}" for number in range(len(SEEDS[target]))]
    for path, seed in zip(paths, SEEDS[target]):
        path.write_bytes(seed)
    return paths


if __name__ == "__main__":
    for name in SEEDS:
        write_seeds(name, Path(sys.argv[1]) / name)
