"""`torch.distributed`, and what PyTorch builds on it, over the `xla` back end."""

import copy

import pytest
import torch
import torch.distributed as dist
from launching import on_ranks
from torch import nn
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel

import torch_xla


def every_call(rank, count, device, group=None):
    """Returns all that this rank sees."""
    seen = []

    def own(*shape, shift=0):
        x = torch.arange(torch.Size(shape).numel(), dtype=torch.float32).view(shape) * (rank + 1) + shift
        seen.append(x.to(device))
        if rank == 1:
            torch_xla.sync()
        return seen[-1]

    for op in dist.ReduceOp.SUM, dist.ReduceOp.PRODUCT, dist.ReduceOp.MAX:
        dist.all_reduce(own(2, 3), op, group)
    dist.all_reduce(own(4, 3)[1:3], group=group, async_op=True).wait()
    dist.broadcast(own(5), 1, group)
    dist.reduce(own(3) if rank == 0 else own(3).clone(), 0, group=group)
    dist.all_gather([own(2) for _ in range(count)], own(2), group)
    dist.all_gather_into_tensor(own(2 * count), own(2), group)
    dist.reduce_scatter_tensor(own(2), own(2 * count), group=group)
    dist.reduce_scatter(own(2), [own(2, shift=each) for each in range(count)], group=group)
    dist.all_to_all_single(own(count, 2), own(count, 2), group=group)
    sizes = [1 + (rank + each) % 2 for each in range(count)]
    dist.all_to_all_single(own(sum(sizes)), own(sum(sizes)), sizes, sizes, group)
    dist.gather(own(2), [own(2) for _ in range(count)] if rank == 1 else None, 1, group)
    dist.scatter(own(2), [own(2, shift=each) for each in range(count)] if rank == 0 else None, 0, group)
    ring = [
        dist.P2POp(dist.irecv, own(3), (rank - 1) % count, group),
        dist.P2POp(dist.isend, own(3), (rank + 1) % count, group),
    ]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    if rank < 2:
        dist.send(own(2), 1, group, tag=3) if rank == 0 else dist.recv(own(2), 0, group, tag=3)
    dist.barrier(group)
    dist.all_gather_object(objects := [None] * count, {"rank": rank}, group)
    return [*(x.tolist() for x in seen), objects]


def compare_with_gloo(rank, count):
    dist.init_process_group("xla")
    assert (dist.get_backend(), dist.get_rank(), dist.get_world_size()) == ("xla", rank, count)
    expected = every_call(rank, count, "cpu", dist.new_group(backend="gloo"))
    for device in "xla", "cpu":
        for number, pair in enumerate(zip(every_call(rank, count, device), expected, strict=True)):
            assert pair[0] == pair[1], (device, number, pair)
    ends = dist.new_group([0, count - 1])
    if rank in (0, count - 1):
        dist.all_reduce(x := torch.tensor([rank * 1.0]).to("xla"), dist.ReduceOp.AVG, ends)
        assert x.item() == (count - 1) / 2
    dist.destroy_process_group()
    dist.init_process_group("xla", init_method="xla://")
    dist.barrier()


@pytest.mark.parametrize("count", [2, 3])
def test_each_call_gives_what_gloo_gives(count):
    on_ranks(compare_with_gloo, count)


class WithSpare(nn.Sequential):
    def forward(self, x):
        return self[1](self[0](x).relu())


def train_like_one_process(rank, count, options, shards_optimizer):
    dist.init_process_group("xla", init_method="xla://")
    torch.manual_seed(0)
    spares = [nn.Linear(1, 1)] if options.get("find_unused_parameters") else []
    alone, batches = WithSpare(nn.Linear(6, 40), nn.Linear(40, 3), *spares), torch.randn(4, count, 5, 6)
    model = copy.deepcopy(alone).to("xla")
    if rank > 0:
        nn.init.zeros_(model[0].weight)
    model = DistributedDataParallel(model, **options)
    settings = {"lr": 0.1, "momentum": 0.9}
    optimizer = torch.optim.SGD(model.parameters(), **settings)
    if shards_optimizer:
        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, **settings)
    reference = torch.optim.SGD(alone.parameters(), **settings)
    for batch in batches:
        for network, stepper, x in (model, optimizer, batch[rank].to("xla")), (alone, reference, batch):
            stepper.zero_grad()
            loss = network(x).square().mean()
            if rank == 1:
                loss.item()
            loss.backward()
            stepper.step()
    torch.testing.assert_close([each.cpu() for each in model.parameters()], list(alone.parameters()))
    if shards_optimizer:
        optimizer.consolidate_state_dict()
        assert rank > 0 or len(optimizer.state_dict()["state"]) == 4


@pytest.mark.parametrize(
    ("options", "shards_optimizer"),
    [
        ({}, False),
        ({"gradient_as_bucket_view": True, "bucket_cap_mb": 1e-4}, False),
        ({"find_unused_parameters": True}, False),
        ({}, True),
    ],
    ids=["plain", "bucket_views", "unused_parameters", "zero"],
)
def test_distributed_data_parallel(options, shards_optimizer):
    on_ranks(train_like_one_process, 2, options, shards_optimizer)
