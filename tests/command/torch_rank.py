"""A PyTorch rank for `affinity exec`: uses the GPU within its budget, and prints what it was told."""
import json
import os

import torch

budget = int(os.environ["AFFINITY_BUDGET_BYTES"])
block = torch.ones(budget // 4, dtype=torch.float32, device="cuda")
total = float(block[:1000].sum())
torch.distributed.init_process_group("gloo")
torch.distributed.barrier()  # every rank now holds its whole budget
torch.distributed.destroy_process_group()
print(json.dumps({"local_rank": int(os.environ["AFFINITY_LOCAL_RANK"]), "sum": total, "budget": budget,
                  "sharers": int(os.environ["AFFINITY_SHARING_COUNT"]), "visible": torch.cuda.device_count()}) + "\n",
      end="", flush=True)
