"""Prints every name of the GPUs given, or of all: python translate.py cuda:0"""
import sys

import gpuset

for gpu in gpuset.list_gpus(",".join(sys.argv[1:]) or None):
    print(f"GPU {gpu.label} = cuda:{gpu.cuda_index} = {gpu.pci_bus_id} = {gpu.uuid}")
