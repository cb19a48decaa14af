"""Collectives that autograd can pass through, and layers that are built on them. Usually imported as `xf`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

import torch_xla.core.xla_model as xm
from torch_xla import runtime
from torch_xla._world import Groups

Linear = Callable[[Tensor], Tensor]


class _WithAdjoint(torch.autograd.Function):
    """A linear map over all ranks' values. Its gradient is that of the sum of all their losses."""

    @staticmethod
    def forward(context: Any, value: Tensor, function: Linear, adjoint: Linear) -> Tensor:
        context.maps = adjoint, function
        return function(value)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _linear(grad, *context.maps), None, None


def _linear(value: Tensor, function: Linear, adjoint: Linear) -> Tensor:
    result: Tensor = _WithAdjoint.apply(value, function, adjoint)
    return result


class AllReduce(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, value: Tensor, reduce_type: str, scale: float, groups: Groups) -> Tensor:
        combined = xm.all_reduce(reduce_type, value, groups=groups)
        context.reduce_type, context.scale = reduce_type, scale
        if reduce_type != xm.REDUCE_SUM:
            context.save_for_backward(value, combined)
        return combined if scale == 1 else (combined * scale).to(value.dtype)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        grad = grad * context.scale
        if context.reduce_type != xm.REDUCE_SUM:
            value, combined = context.saved_tensors
            if context.reduce_type == xm.REDUCE_MUL:
                grad = torch.where(value != 0, grad * combined / value, 0)
            else:
                grad = torch.where(value == combined, grad, 0)
        return grad, None, None, None


class AllGather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, value: Tensor, dim: int) -> Tensor:
        context.dim, context.shape, context.rank = dim, value.shape, runtime.global_ordinal()
        return xm.all_gather(value, dim)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None]:
        length = context.shape[context.dim] if context.shape else 1
        return grad.narrow(context.dim, context.rank * length, length).reshape(context.shape), None


def all_reduce(reduce_type: str, value: Tensor, scale: float = 1.0, groups: Groups = None) -> Tensor:
    """As `xm.all_reduce`. The gradient is that of this rank's loss alone, so the backward pass sends nothing."""
    result: Tensor = AllReduce.apply(value, reduce_type, scale, groups)
    return result


def all_gather(value: Tensor, dim: int = 0) -> Tensor:
    """As `xm.all_gather`. The gradient is that of this rank's loss alone, so the backward pass sends nothing."""
    result: Tensor = AllGather.apply(value, dim)
    return result


def distributed_mm(w: Tensor, x: Tensor, split: int = 1) -> Tensor:
    """The whole weight times this rank's `x`, where each rank's `w` is its block of the weight's columns.

    The columns of `x` go in `split` parts, to save memory. The gradient of `w` counts every rank's loss.
    """
    ranks = runtime.world_size()
    if w.dim() != 2 or x.dim() != 2 or w.shape[1] * ranks != x.shape[0]:
        raise ValueError(
            f"distributed_mm: on {ranks} ranks, expected w of shape [n, k] and x of shape [{ranks} * k, m], "
            f"but got {list(w.shape)} and {list(x.shape)}"
        )
    if split < 1 or x.shape[1] % split:
        raise ValueError(f"distributed_mm: split must divide the {x.shape[1]} columns of x, but is {split}")

    def product(part: Tensor) -> Tensor:
        rows = _linear(part, lambda y: xm.all_to_all(y, 0, 1, ranks), lambda y: xm.all_to_all(y, 1, 0, ranks))
        return _linear(
            w @ rows, lambda y: xm.reduce_scatter(xm.REDUCE_SUM, y, 1, 1, ranks), lambda y: xm.all_gather(y, 1)
        )

    return torch.cat([product(part) for part in x.tensor_split(split, 1)], 1)


class SyncBatchNorm(nn.modules.batchnorm._BatchNorm):
    """Batch norm with the statistics of all ranks' batches together, which may differ in size."""

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() < 2 or input.shape[1] != self.num_features:
            raise ValueError(f"Expected an input of shape [n, {self.num_features}, ...], but got {list(input.shape)}")

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or runtime.world_size() == 1:
            return super().forward(input)
        self._check_input_dim(input)
        x = input.movedim(1, -1).to(torch.promote_types(input.dtype, torch.float32))
        axes = tuple(range(x.dim() - 1))
        sums = _sum_of_ranks(torch.cat([x.sum(axes), x.new_full([1], x.numel() // self.num_features)]))
        count = sums[-1].detach()
        mean = sums[:-1] / count
        variance = _sum_of_ranks((x - mean).square().sum(axes)) / count
        self._track(mean.detach(), variance.detach() * count / (count - 1))
        output = (x - mean) * (variance + self.eps).rsqrt()
        if self.weight is not None:
            output = output * self.weight
        if self.bias is not None:
            output = output + self.bias
        return output.to(input.dtype).movedim(-1, 1)

    def _track(self, mean: Tensor, variance: Tensor) -> None:
        if self.running_mean is None or self.running_var is None or self.num_batches_tracked is None:
            return
        self.num_batches_tracked.add_(1)
        rate = 1 / self.num_batches_tracked if self.momentum is None else self.momentum
        for running, latest in (self.running_mean, mean), (self.running_var, variance):
            running.add_(rate * (latest - running))


def _sum_of_ranks(value: Tensor) -> Tensor:
    def total(own: Tensor) -> Tensor:
        return xm.all_reduce(xm.REDUCE_SUM, own)

    return _linear(value, total, total)
