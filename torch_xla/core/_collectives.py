"""The part of `xm` that involves other ranks. `pin_layout` and the like tune upstream's compiler, and do nothing."""

import io
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, overload

import torch
from torch import Tensor, nn

from torch_xla import _XLAC, _api, _saving, _structures, _world
from torch_xla._world import Groups

REDUCE_SUM, REDUCE_MUL, REDUCE_AND, REDUCE_OR, REDUCE_MIN, REDUCE_MAX = "sum", "mul", "and", "or", "min", "max"

Result = TypeVar("Result")
Tensors = TypeVar("Tensors", Tensor, list[Tensor])


@overload
def all_reduce(
    reduce_type: str, inputs: Tensor, scale: float = ..., groups: Groups = ..., pin_layout: bool = ...
) -> Tensor: ...
@overload
def all_reduce(
    reduce_type: str, inputs: Sequence[Tensor], scale: float = ..., groups: Groups = ..., pin_layout: bool = ...
) -> Sequence[Tensor]: ...
def all_reduce(
    reduce_type: str,
    inputs: Tensor | Sequence[Tensor],
    scale: float = 1.0,
    groups: Groups = None,
    pin_layout: bool = True,
) -> Tensor | Sequence[Tensor]:
    """Combines the ranks' values and multiplies by `scale`: a tensor into a new one, and a list in place."""
    ranks = _world.current().ranks(groups)
    if isinstance(inputs, Tensor):
        return ranks.all_reduce(inputs, reduce_type, scale)
    ranks.all_reduce_each(list(inputs), reduce_type, scale)
    return inputs


def all_gather(
    value: Tensors,
    dim: int = 0,
    groups: Groups = None,
    output: Tensors | None = None,
    pin_layout: bool = True,
    channel_id: int | None = None,
    use_global_device_ids: bool | None = None,
) -> Tensors:
    """The ranks' values, joined along `dim`."""
    ranks = _world.current().ranks(groups)
    return _for_each(value, output, lambda tensor: ranks.all_gather(tensor, dim))


def reduce_scatter(
    reduce_type: str,
    input: Tensors,
    scale: float,
    scatter_dim: int,
    shard_count: int,
    groups: Groups = None,
    output: Tensors | None = None,
    pin_layout: bool = True,
    channel_id: int | None = None,
    use_global_device_ids: bool | None = None,
) -> Tensors:
    """This rank's part, along `scatter_dim`, of what `all_reduce` would give."""
    ranks = _ranks_of_size(groups, "reduce_scatter: shard_count", shard_count)
    return _for_each(input, output, lambda tensor: ranks.reduce_scatter(tensor, reduce_type, scale, scatter_dim))


def all_to_all(
    value: Tensor,
    split_dimension: int,
    concat_dimension: int,
    split_count: int,
    groups: Groups = None,
    pin_layout: bool = True,
) -> Tensor:
    """Deals the parts of `value` to the ranks, and joins the parts that they deal to this one."""
    ranks = _ranks_of_size(groups, "all_to_all: split_count", split_count)
    return ranks.all_to_all(value, split_dimension, concat_dimension)


def collective_permute(value: Tensor, pairs: Sequence[Sequence[int]]) -> Tensor:
    """Moves values from the first rank of each pair to the second. A rank that is sent nothing gets zeros."""
    return _world.current().ranks().permute(value, [(source, target) for source, target in pairs])


def collective_broadcast(
    tensors: Iterable[Tensor], root_ordinal: int = 0, groups: Groups = None, pin_layout: bool = True
) -> None:
    """Gives the tensors the root's values. The ranks of a group that lacks the root keep their own."""
    world = _world.current()
    if not 0 <= root_ordinal < world.size:
        raise ValueError(f"collective_broadcast: there is no rank {root_ordinal} among {world.size}")
    if root_ordinal in (members := world.members(groups)):
        world.ranks(groups).broadcast_each(list(tensors), members.index(root_ordinal))


def send(value: Tensor, channel_id: int) -> Tensor:
    """To the one other rank that uses this channel. Returns `value`."""
    world = _world.current()
    world.ranks().send(value, world.peer_on(channel_id), channel_id)
    return value


def recv(output: Tensor, channel_id: int) -> Tensor:
    """Fills `output` with the next value that is sent on the channel, and returns it."""
    world = _world.current()
    world.ranks().receive(output, world.peer_on(channel_id), channel_id)
    return output


def broadcast_master_param(model: nn.Module) -> None:
    """Gives every rank the parameters and buffers of rank 0, and syncs."""
    collective_broadcast([*model.parameters(), *model.buffers()])
    _api.sync()


def reduce_gradients(optimizer: torch.optim.Optimizer, groups: Groups = None, pin_layout: bool = True) -> None:
    """Averages the gradients over the ranks."""
    if (count := len(_world.current().members(groups))) > 1:
        all_reduce(REDUCE_SUM, _fetch_gradients(optimizer), 1 / count, groups)


def _fetch_gradients(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    return [p.grad.data for group in optimizer.param_groups for p in group["params"] if p.grad is not None]


def rendezvous(tag: str, payload: bytes = b"", replicas: Sequence[int] = ()) -> list[bytes]:
    """Syncs, waits for all ranks, and returns each one's `payload`. The tag is only for the reader of the program."""
    world = _world.current()
    if replicas and sorted(replicas) != list(range(world.size)):
        raise ValueError(f"rendezvous takes all {world.size} ranks, but replicas is {replicas}")
    own = bytearray(memoryview(payload))
    _api.sync()
    ranks = world.ranks()
    sizes = ranks.all_gather(torch.tensor([len(own)], device="cpu"), 0).tolist()
    width = max(*sizes, 1)
    whole = bytearray(width * world.size)
    own += bytes(width - len(own))
    torch.frombuffer(whole, dtype=torch.uint8).copy_(ranks.all_gather(torch.frombuffer(own, dtype=torch.uint8), 0))
    return [bytes(whole[rank * width : rank * width + size]) for rank, size in enumerate(sizes)]


def mesh_reduce(tag: str, data: Any, reduce_fn: Callable[[list[Any]], Result]) -> Result:
    """`reduce_fn` of the list of all ranks' `data`, which is pickled. Tensors arrive on the CPU."""
    _saving.save_as_cpu(data, file := io.BytesIO())
    return reduce_fn([torch.load(io.BytesIO(each), weights_only=False) for each in rendezvous(tag, file.getvalue())])


def do_on_ordinals(
    target: Callable[..., Result], data: Sequence[Any] = (), ordinals: Sequence[int] = (0,)
) -> Result | None:
    """Calls `target(*data)`, with tensors on the CPU, on these ranks. All wait until that is done."""
    _XLAC.flush_exchanges()
    result = target(*_structures.moved(data, "cpu")) if _world.current().rank in ordinals else None
    rendezvous("do_on_ordinals")
    return result


def _ranks_of_size(groups: Groups, name: str, size: int) -> _XLAC.Ranks:
    if size != (actual := len(_world.current().members(groups))):
        raise ValueError(f"{name} must be the number of ranks in the group, {actual}, but is {size}")
    return _world.current().ranks(groups)


def _for_each(values: Tensors, outputs: Tensors | None, collective: Callable[[Tensor], Tensor]) -> Tensors:
    if not isinstance(values, Tensor):
        if outputs is not None and len(outputs) != len(values):
            raise ValueError(f"Expected an output for each of {len(values)} tensors, but got {len(outputs)}")
        return [_for_each(value, outputs[i] if outputs else None, collective) for i, value in enumerate(values)]
    result = collective(values)
    if outputs is None:
        return result
    if outputs.shape != result.shape:
        raise ValueError(f"Expected an output of shape {list(result.shape)}, but got {list(outputs.shape)}")
    with torch.no_grad():
        return outputs.copy_(result)
