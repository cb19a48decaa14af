"""Trains the MNIST network on several ranks, and checks that they end with the same weights.

    python examples/mnist_ranks.py --ranks 4                                 # a process each, with xm.optimizer_step
    python examples/mnist_ranks.py --ranks 4 --way ddp                       # PyTorch's DistributedDataParallel
    CPU_NUM_DEVICES=4 python examples/mnist_ranks.py --way threads           # a thread each, with DataParallel
    torchrun --standalone --nproc-per-node 4 examples/mnist_ranks.py         # or on several hosts

Without batch norm, whose statistics are each rank's own, the result is also that of one process on the joined batches.
"""

import argparse
import copy
from collections.abc import Iterable, Sequence

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import digits
import mnist
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.distributed.xla_multiprocessing as xmp
from mnist import Batch
from torch_xla import runtime
from torch_xla.distributed.data_parallel import DataParallel
from torch_xla.distributed.parallel_loader import MpDeviceLoader

# Of each weight's distance from one process's, relative to how far training has moved it.
TOLERANCE = 1e-2


def make_network(batch_norm: bool) -> nn.Module:
    torch.manual_seed(0)
    layers = mnist.make_network().children()
    return nn.Sequential(*(layer for layer in layers if batch_norm or not isinstance(layer, nn.BatchNorm2d)))


def make_batches(count: int) -> list[Batch]:
    """The same on every rank. Each takes its own from them in turn."""
    loader = mnist.Batches(digits.bundled()[0], seed=0)
    batches: list[Batch] = []
    while len(batches) < count:
        batches += [batch for batch in loader if len(batch[1]) == mnist.BATCH_SIZE]
    return batches[:count]


def train(model: nn.Module, batches: Iterable[Batch], averages: bool) -> torch.Tensor:
    """Returns the weights, as one vector on the CPU."""
    optimizer = torch.optim.SGD(model.parameters(), lr=mnist.LEARNING_RATE, momentum=mnist.MOMENTUM)
    for images, labels in batches:
        optimizer.zero_grad()
        F.cross_entropy(model(images), labels).backward()
        xm.optimizer_step(optimizer) if averages else optimizer.step()
    return nn.utils.parameters_to_vector(model.parameters()).detach().cpu()


def check(weights: Sequence[torch.Tensor], network: nn.Module, batches: list[Batch], batch_norm: bool) -> None:
    count = len(weights)
    if not all(torch.equal(each, weights[0]) for each in weights):
        raise ArithmeticError("The ranks' weights differ")
    print(f"The weights of all {count} ranks are identical.")
    if batch_norm:
        return
    start = nn.utils.parameters_to_vector(network.parameters()).detach()
    rounds = (zip(*batches[first : first + count], strict=True) for first in range(0, len(batches), count))
    expected = train(network, ((torch.cat(images), torch.cat(labels)) for images, labels in rounds), averages=False)
    error = (weights[0] - expected).norm() / (expected - start).norm()
    print(f"They differ from those of one eager process by {error:.1e} of the way that they moved.")
    if not error < TOLERANCE:
        raise ArithmeticError("That is too far")


def in_process(_: int, arguments: argparse.Namespace) -> None:
    device, rank, count = torch_xla.device(), runtime.global_ordinal(), runtime.world_size()
    network, batches = make_network(arguments.batch_norm), make_batches(arguments.steps * count)
    model = copy.deepcopy(network).to(device)
    if arguments.way == "ddp":
        dist.init_process_group("xla", init_method="xla://")
        model = DistributedDataParallel(model)
    else:
        xm.broadcast_master_param(model)
    own = train(model, MpDeviceLoader(batches[rank::count], device), averages=arguments.way != "ddp")
    weights = xm.mesh_reduce("weights", own, list)
    if rank == 0:
        check(weights, network, batches, arguments.batch_norm)


def in_threads(arguments: argparse.Namespace) -> None:
    network = make_network(arguments.batch_norm)
    parallel = DataParallel(network, range(arguments.ranks) if arguments.ranks else None)
    batches = make_batches(arguments.steps * len(parallel.devices))
    weights = parallel(lambda model, loader, device, context: train(model, loader, averages=True), batches)
    check(weights, network, batches, arguments.batch_norm)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--way", type=str.lower, choices=["spawn", "ddp", "threads"], default="spawn")
    parser.add_argument("--ranks", type=int, help="default: one for each device")
    parser.add_argument("--steps", type=int, default=30, help="default: 30")
    parser.add_argument("--batch-norm", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--start-method", type=str.lower, choices=["spawn", "fork"], default="spawn")
    arguments = parser.parse_args(words)
    if arguments.steps < 1:
        parser.error(f"--steps must be at least 1, not {arguments.steps}")
    if arguments.way == "threads":
        in_threads(arguments)
    else:
        xmp.spawn(in_process, (arguments,), arguments.ranks, start_method=arguments.start_method)


if __name__ == "__main__":
    main()
