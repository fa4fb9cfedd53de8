"""Adds up one number from each process that torchrun has started."""

import os

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
print(f"rank {dist.get_rank()} of {dist.get_world_size()} on {os.environ['ALLOT_NODE']}: the sum is {total.item()}")
dist.destroy_process_group()
