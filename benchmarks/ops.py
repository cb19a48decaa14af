"""Times single ops beside eager PyTorch, from tiny to larger than cache. docs/performance.md gives the method."""

import argparse
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F

import torch_xla
import torch_xla.core.xla_model as xm

SIDES = (32, 1024, 4096)
ROUNDS = 5


class Operands:
    """Square matrices of one size, and the same elements in other shapes and types."""

    def __init__(self, side: int, device: torch.device) -> None:
        generator = torch.Generator().manual_seed(0)
        self.side = side
        self.x, self.y = (torch.randn(side, side, generator=generator).to(device) for _ in range(2))
        self.index = torch.randint(side, (side, side), generator=generator).to(device)
        self.row, self.rows, self.mask = self.y[0].clone(), self.index[0].clone(), self.y > 0
        self.positive, self.double, self.half = self.x.abs() + 0.1, self.x.double(), self.x.bfloat16()
        self.images = self.x.view((-1, 32, 64, 64) if side > 32 else (1, 32, 4, 8)).clone()
        self.heads = self.x.view(-1, 2, min(side, 512), min(side // 2, 64))
        self.channels = self.row[:32].abs()
        self.filters = torch.randn(32, 32, 3, 3, generator=generator).to(device)
        self.grid = (
            torch.rand(len(self.images), *self.images.shape[2:], 2, generator=generator).mul(2).sub(1).to(device)
        )


Op = Callable[[Operands], Any]
OPS: dict[str, dict[str, Op]] = {
    "pointwise": {
        "add": lambda o: o.x + o.y,
        "add_row": lambda o: o.x + o.row,
        "add_transposed": lambda o: o.x + o.y.T,
        "divide": lambda o: o.x / o.y,
        "compare": lambda o: o.x < o.y,
        "where": lambda o: torch.where(o.mask, o.x, o.y),
        "exp": lambda o: o.x.exp(),
        "log": lambda o: o.positive.log(),
        "sin": lambda o: o.x.sin(),
        "pow": lambda o: o.positive**o.y,
        "gelu": lambda o: F.gelu(o.x),
        "exp_float64": lambda o: o.double.exp(),
        "to_bfloat16": lambda o: o.x.bfloat16(),
        "add_bfloat16": lambda o: o.half + o.half,
        "divide_int64": lambda o: o.index // 7,
    },
    "reduction": {
        "sum": lambda o: o.x.sum(),
        "sum_rows": lambda o: o.x.sum(1),
        "sum_columns": lambda o: o.x.sum(0),
        "amax": lambda o: o.x.amax(1),
        "argmax": lambda o: o.x.argmax(1),
        "variance": lambda o: o.x.var(1),
        "norm": lambda o: o.x.norm(),
        "any": lambda o: o.mask.any(1),
        "cumsum": lambda o: o.x.cumsum(1),
        "sort": lambda o: o.x.sort(1),
        "topk": lambda o: o.x.topk(8, 1),
    },
    "movement": {
        "clone": lambda o: o.x.clone(),
        "transpose": lambda o: o.x.T.contiguous(),
        "cat": lambda o: torch.cat([o.x, o.y], 1),
        "stack_last": lambda o: torch.stack([o.x, o.y], 2),
        "flip": lambda o: o.x.flip(1),
        "roll": lambda o: o.x.roll(3, 1),
        "triu": lambda o: o.x.triu(),
        "pad": lambda o: F.pad(o.images, (1, 1, 1, 1)),
        "pad_reflect": lambda o: F.pad(o.images, (1, 1, 1, 1), "reflect"),
        "pad_circular": lambda o: F.pad(o.images, (2, 2, 2, 2), "circular"),
        "pixel_shuffle": lambda o: F.pixel_shuffle(o.images, 2),
    },
    "indexing": {
        "embedding": lambda o: F.embedding(o.rows, o.x),
        "embedding_bag": lambda o: F.embedding_bag(o.index[:, :16], o.x, mode="sum"),
        "select_columns": lambda o: o.x.index_select(1, o.rows),
        "gather": lambda o: o.x.gather(1, o.index),
        "index_add": lambda o: o.x.index_add(0, o.rows, o.y),
        "scatter_add": lambda o: o.x.scatter_add(1, o.index, o.y),
        "masked_fill": lambda o: o.x.masked_fill(o.mask, 0),
    },
    "layer": {
        "softmax": lambda o: o.x.softmax(1),
        "softmax_columns": lambda o: o.x.softmax(0),
        "cross_entropy": lambda o: F.cross_entropy(o.x, o.rows),
        "layer_norm": lambda o: F.layer_norm(o.x, [o.side], o.row, o.row),
        "batch_norm": lambda o: F.batch_norm(o.images, None, None, o.channels, o.channels, training=True),
        "group_norm": lambda o: F.group_norm(o.images, 8),
        "max_pool": lambda o: F.max_pool2d(o.images, 3, 2, 1),
        "average_pool": lambda o: F.avg_pool2d(o.images, 2),
        "nearest": lambda o: F.interpolate(o.images, scale_factor=2),
        "bilinear": lambda o: F.interpolate(o.images, scale_factor=2, mode="bilinear"),
        "antialiased": lambda o: F.interpolate(o.images, scale_factor=0.5, mode="bilinear", antialias=True),
        "grid_sample": lambda o: F.grid_sample(o.images, o.grid, align_corners=False),
    },
    "product": {
        "matmul": lambda o: o.x[:512] @ o.y,
        "matmul_4_rows": lambda o: o.x[:4] @ o.y,
        "matrix_vector": lambda o: o.x @ o.row,
        "matmul_float64": lambda o: o.double[:256] @ o.double,
        "matmul_bfloat16": lambda o: o.half[:512] @ o.half,
        "convolution": lambda o: F.conv2d(o.images, o.filters, padding=1),
        "depthwise": lambda o: F.conv2d(o.images, o.filters[:, :1], padding=1, groups=32),
        "attention": lambda o: F.scaled_dot_product_attention(o.heads, o.heads, o.heads),
    },
    "fourier": {
        "rfft": lambda o: torch.fft.rfft(o.x),
        "fft2": lambda o: torch.fft.fft2(o.images),
    },
    "random": {
        "uniform": lambda o: torch.rand_like(o.x),
        "normal": lambda o: torch.randn_like(o.x),
        "dropout": lambda o: F.dropout(o.x),
    },
}


def seconds_per_call(op: Op, operands: Operands, calls: int) -> float:
    lazy = operands.x.device.type == "xla"
    start = time.perf_counter()
    for _ in range(calls):
        result = op(operands)  # Held across the sync, or it would not be computed.
        if lazy:
            torch_xla.sync()
        del result
    xm.wait_device_ops()
    return (time.perf_counter() - start) / calls


def speedup(op: Op, ours: Operands, eager: Operands, round_seconds: float) -> float:
    """From the fastest of each side's rounds, which take turns."""
    seconds_per_call(op, ours, 1)
    calls = math.ceil(round_seconds / seconds_per_call(op, eager, 1))
    rounds = [[seconds_per_call(op, side, calls) for side in (ours, eager)] for _ in range(ROUNDS)]
    our_time, eager_time = map(min, zip(*rounds, strict=True))
    return float(eager_time / our_time)


def main(names: Sequence[str], sides: Sequence[int], round_seconds: float) -> None:
    operands = [(Operands(side, torch_xla.device()), Operands(side, torch.device("cpu"))) for side in sides]
    torch_xla.sync()
    print("| Op |", *(f"{side * side:,} elements |" for side in sides))
    print("|---|" + "--:|" * len(sides))
    for family, ops in OPS.items():
        for name, op in ops.items():
            if not names or family in names or name in names:
                print(f"| {name} |", *(f"{speedup(op, *pair, round_seconds):.2f}x |" for pair in operands), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ops", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"ops, or families: {', '.join(OPS)} (default: all)")
    parser.add_argument("--sides", type=int, nargs="+", choices=SIDES, default=SIDES, help="of the square operands")
    parser.add_argument("--seconds", type=float, default=0.02, help="the length of a round, at least (default: 0.02)")
    arguments = parser.parse_args()
    if unknown := set(arguments.names).difference(OPS, *OPS.values()):
        parser.error(f"no op or family is called {', '.join(sorted(unknown))}")
    main(arguments.names, arguments.sides, arguments.seconds)
