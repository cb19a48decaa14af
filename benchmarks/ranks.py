"""Times data-parallel training on ranks of one thread each, beside PyTorch's own DDP over Gloo and beside one rank."""

import argparse
import math
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.distributed.xla_multiprocessing as xmp
from benchmarks import workloads
from benchmarks.scaling import positive
from benchmarks.worker import TUNED_ALLOCATOR

NETWORKS = {"mnist": (workloads.mnist_net, (128, 1, 28, 28)), "cifar_resnet18": (workloads.cifar_net, (32, 3, 32, 32))}
WARM_UP_STEPS = 4

Step = Callable[[], torch.Tensor]


def contenders(name: str) -> dict[str, Step]:
    build, shape = NETWORKS[name]

    def trainer(model: nn.Module, device: str, update: Callable[[torch.optim.Optimizer], Any]) -> Step:
        optimizer, next_batch = (
            workloads.sgd(model.parameters()),
            workloads.batches(device, workloads.images(shape, 10)),
        )

        def step() -> torch.Tensor:
            optimizer.zero_grad()
            loss: torch.Tensor = workloads.classify(model, *next_batch())
            loss.backward()
            update(optimizer)
            torch_xla.sync()
            return loss

        return step

    def own_step(optimizer: torch.optim.Optimizer) -> Any:
        return optimizer.step()

    xm.broadcast_master_param(shared := build().to("xla"))
    return {
        "lazuli": trainer(shared, "xla", xm.optimizer_step),
        "DDP on xla": trainer(
            DistributedDataParallel(build().to("xla"), process_group=dist.new_group(backend="xla")), "xla", own_step
        ),
        "eager DDP": trainer(DistributedDataParallel(build()), "cpu", own_step),
        "one rank": trainer(build().to("xla"), "xla", own_step),
    }


def seconds_per_step(contender: str, step: Step, count: int) -> float:
    """As the first rank sees it."""
    xm.rendezvous("start")
    start = time.perf_counter()
    if contender != "one rank" or xm.is_master_ordinal():
        [step() for _ in range(count)][-1].item()
    seconds: float = xm.mesh_reduce("end", time.perf_counter() - start, lambda each: each[0])
    return seconds / count


def race(rank: int, names: list[str], rounds: int, seconds: float) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    for name in names:
        steps = contenders(name)
        counts = {}
        for contender, step in steps.items():
            seconds_per_step(contender, step, WARM_UP_STEPS)
            counts[contender] = math.ceil(seconds / seconds_per_step(contender, step, 1))
        times = [
            {each: seconds_per_step(each, step, counts[each]) for each, step in steps.items()} for _ in range(rounds)
        ]
        median = {each: statistics.median(one_round[each] for one_round in times) for each in steps}
        xm.master_print(
            f"{name}: " + ", ".join(f"{each} {value * 1e3:.2f} ms" for each, value in median.items()),
            f"- {median['eager DDP'] / median['lazuli']:.2f}x eager DDP,",
            f"and {median['one rank'] / median['lazuli']:.0%} of one rank's throughput on each",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ranks", description=__doc__)
    parser.add_argument("--workloads", type=str.lower, nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--ranks", type=positive, default=2, help="default: 2")
    parser.add_argument("--rounds", type=positive, default=5, help="default: 5")
    arguments = parser.parse_args()
    if arguments.ranks < 2:
        parser.error("--ranks must be at least 2")
    os.environ["GLIBC_TUNABLES"] = TUNED_ALLOCATOR
    xmp.spawn(race, (arguments.workloads, arguments.rounds, 1.0), arguments.ranks)
