"""Multiplies by a weight of which each rank holds only some columns, and compares with the whole product."""

import argparse

import torch

import torch_xla
import torch_xla.core.functions as xf
import torch_xla.distributed.xla_multiprocessing as xmp
from torch_xla import runtime

ROWS, COLUMNS_EACH, BATCH = 96, 64, 32


def multiply(_: int) -> None:
    device, rank, count = torch_xla.device(), runtime.global_ordinal(), runtime.world_size()
    # Only the comparison needs the whole weight, and the other ranks' batches.
    torch.manual_seed(0)
    weight, batches = (
        torch.randn(ROWS, count * COLUMNS_EACH, requires_grad=True),
        torch.randn(count, count * COLUMNS_EACH, BATCH),
    )
    expected = weight @ batches
    (expected_grad,) = torch.autograd.grad(expected.square().mean((1, 2)).sum(), weight)

    block = weight.detach().chunk(count, 1)[rank].to(device).requires_grad_()
    product = xf.distributed_mm(block, batches[rank].to(device), split=2)
    (grad,) = torch.autograd.grad(product.square().mean(), block)

    torch.testing.assert_close(product.cpu(), expected[rank], rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(grad.cpu(), expected_grad.chunk(count, 1)[rank])
    xmp.MpSerialExecutor().run(lambda: print(f"Rank {rank}: the product and the gradient are right", flush=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2, help="default: 2")
    xmp.spawn(multiply, nprocs=parser.parse_args().ranks)
