"""Waits its turn for a card, and multiplies two matrices on it with PyTorch."""
import torch  # type: ignore[import-not-found]

import gpuset

with gpuset.acquire(mem="2G", on_wait=print) as gpus:
    ones = torch.ones(512, 512, device=f"cuda:{gpus[0].cuda_index}")
    total = int((ones @ ones).sum())
    card = gpuset.current()[0]
    print(f"sum {total} on GPU {card.index} ({card.uuid})")
