"""Inputs that start each fuzzer off, and that the tests replay. `seeds.py FOLDER` writes them."""
import struct
import sys
from pathlib import Path

UUID = b"GPU-af7b0000-51b0-4c1d-9e00-000000000000"
RECORD = b"gpuset-lease 1\nid=7-abc\nkind=job\ngpus=" + UUID + b"\ncount=1\n"
STAT = b"7 (a) b) S 4 5 6 0 -1 4194304 0 0 0 0 0 0 0 0 20 0 1 0 %s 0\n"
EVENT = b'{"schema":1,"line":1,"key":"0000000000000abc.1","log":"1.log","event":%s}\n'
ENTRY = b'{"schema":1,"id":"7-abc","state":"passed","status":0,"submitted":1,"ended":9%s}\n'
INDEX = b"7-abc".ljust(24) + b"01 00000000001 00000000009 0000000000 00000000 00000000\n"
NODE = b"simd_count 4\nsimd_per_cu 4\nunique_id 9\nlocation_id %d\ndrm_render_minor %d\n"


def frame(kind, data=b"", number=0):
    return struct.pack("!4I", kind, 1, number, len(data)) + data


def report(stage, trouble=0, wants_card=1, movable=0, idle_for=0):
    return struct.pack("=4I3Bx4x3q", 0, stage, trouble, 0, wants_card, 1, 1, movable, 0, idle_for)


SEEDS = {
    "fuzz_guard_mask": [b"0", b"3,1,2,0,7", b"-1", b"", b" +1,GPU-af7c,MIG-4", b"5,6\x006,5",
                        b"99999999999999999999," + UUID, b" " * 200 + b"3"],
    "fuzz_frames": [
        b"Welcome\ngpuset-agent 1\n" + frame(9, b'{"jobs": []}', 1) + frame(13),
        frame(1, b"3\x000\x000\x0018\x007\x008\x001\x00/home\x00ls\x00A=b\x00"),
        frame(15, b"7-abc 0,1") + frame(17) + frame(18, b"\1\1\0\0", 3),
        frame(7, b"1 1 1 1 0 0 0 0 0 0 cd x\rtrue\n"), frame(99), frame(9, b"gpuset: no\n")[:-2]],
    "fuzz_reports": [
        report(1) + report(0) + report(2, movable=1 << 30) + report(3) + report(4, 9),
        report(1, 5), report(7), report(1, wants_card=7), report(1, movable=-1),
        report(2, wants_card=0, idle_for=2**63 - 1), report(1)[:9]],
    "fuzz_history": [
        ENTRY % b"" + b"\0" + INDEX,
        ENTRY % b',"command":[255,1],"moves":"1 parked\\n","gpus":"0"',
        ENTRY % b',"kind":"line","batch":"3-a","line":4,"file":"/x","key":"0000000000000abc.1"',
        b'{"schema":1,"id":"7-abc","state":"failed","status":3,"note":"x"}', b'{"id":',
        b'{"schema":1,"id":"../7-abc","state":"passed","status":0}'],
    "fuzz_usage": [
        b"1000 4000000 3 61200 3584000 1252400\n2000 3000 3 0 - -\n\0001 9 - -\n1 9 0:1 1000\n",
        b"5 5 0:1 - - - 7 8 9\n", b"0 999999999999999 1 999999999999999 1 999999999999999\n"],
    "fuzz_dates": [
        b"14:00", b"tue 14:00", b"tomorrow 9am", b"2031-03-30 02:30", b"2031-10-26T02:30:00+01:00",
        b"2031-01-15", b"15/01/2031", b"7d", b"yesterday", b"@1798351625", b"2031-01-15T14:00Z"],
    "fuzz_job_file": [
        b"#!/bin/bash\nset -e\ncd x\nexport A=1\nA=2\na &\n(b; c) & wait\nwait\nd \\\n e\nexit\n",
        b"\xef\xbb\xbfa 'b' \"$(c `d`)\" >f 2>&1 # g\r\n", b"f() { cd x; }\nf\nsource y\nz &>o\n",
        b"for i in 1; do a & done\nif a; then b; fi\n", b"CUDA_VISIBLE_DEVICES=0 a <<E\n",
        b"#!/bin/sh\nA=1; a & sleep 1\n[ x ] && b\ncase a in a|b) c & ;; esac\n",
        b"\0vA='1'\n\0ff\nf\0$\0vA='2'\nB=3\n\0oset -o x\n\0cd\ncd \0+a b\0-;\0$"],
    "fuzz_booking": [
        RECORD + b"confirmed=1\nfrom=1700000000\nto=1900000000\ngroup=5\nnote=a\n",
        RECORD + b"confirmed=1\ndrain=1\nnote=a\nuntil=9223372036854775807\n"],
    "fuzz_amd_mask": [
        b"", b"3,1\x000,1", b" 0x2 ,+1", b"1,,2", b"gpu-AF7B,GPU-3", b"0,1,2\0GPU-3,GPU-XX,1,1"],
    "fuzz_amd_files": [
        b"\0".join([NODE % (768, 128) + b"gfx_target_version 100306\n", NODE % (second, 129), b"5",
                    b"size_in_bytes 4096\n", b"type 11\nnode_to 1\nmax_bandwidth 50000\n", b"7",
                    b"5", b"4096", b"9", b"50", b"ue: 1\nce: 0\n", b"0x1 : 0x1000 : P\n", b"AMD x",
                    b"0xc8", b"SPX", b"40000", b"0000,\tC8,\tAMD Radeon RX y\n"])
        for second in (768, 769, 1024)],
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
        RECORD + b"waiting=1\nshare=1\nmemory=4096\nper_gpu=2\nnamed=1\nkeeping_since=1\n",
        RECORD + b"kind=reservation\nlinger=2\nnote=a\\nb\\\\\ncommand=\xff\x1b\nunti",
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
