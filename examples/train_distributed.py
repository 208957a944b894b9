"""The training of train.py, shared between processes.

    torchrun --nproc-per-node 2 examples/train_distributed.py [data.csv]

`batches` takes its rank and world size from torch.distributed, so the loop does not change.
"""

import os

import torch

# DistributedDataParallel would import this after init_process_group, and its default arguments
# would then keep the group alive. gloo's threads would run on into Python's exit, and can abort it.
import torch.distributed.nn
from torch import distributed
from train import arguments, contenders, gpu_count, load, network, report, train


def main():
    args = arguments()
    on_gpus = gpu_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    if on_gpus:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if on_gpus else "gloo")
    X, y, X_test, y_test = load(args.csv, "cuda" if on_gpus else "cpu")
    for name, batches in contenders(X, y):
        model = network(X)
        train(torch.nn.parallel.DistributedDataParallel(model), batches, args.epochs)
        if distributed.get_rank() == 0:
            report(name, model, X_test, y_test)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
