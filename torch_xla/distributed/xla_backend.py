"""The `xla` back end of `torch.distributed`, and its `xla://` rendezvous. Importing `torch_xla` registers both."""

import collections
import importlib
import os
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from torch_xla import _XLAC, _world

# For the collectives that are made of sends.
_OWN_TAG = 2**31 - 2
_REDUCTIONS = {
    "SUM": "sum",
    "AVG": "sum",
    "PRODUCT": "mul",
    "MIN": "min",
    "MAX": "max",
    "BAND": "and",
    "BOR": "or",
    "BXOR": "xor",
}


class _Work(dist.Work):
    """A collective is an op like any other: once it is recorded, its result may be used."""

    def __init__(self, result: Any = (), finish: Callable[[], None] | None = None) -> None:
        super().__init__()
        self._result, self._finish = list(result), finish

    def wait(self, timeout: timedelta | None = None) -> bool:
        if self._finish:
            self._finish()
        return True

    def is_completed(self) -> bool:
        return self.wait()

    def result(self) -> list[Tensor]:
        self.wait()
        return self._result

    def get_future(self) -> torch.futures.Future[list[Tensor]]:
        future: torch.futures.Future[list[Tensor]] = torch.futures.Future()
        future.set_result(self.result())
        return future


class ProcessGroupXla(dist.ProcessGroup):
    """Takes tensors on the xla device, or on the CPU."""

    def __init__(self, ranks: _XLAC.Ranks, name: str) -> None:
        super().__init__(ranks.rank, ranks.size)
        self._ranks, self._name = ranks, name
        self._receives: dict[tuple[int, int], collections.deque[list[Tensor]]] = collections.defaultdict(
            collections.deque
        )

    def getBackendName(self) -> str:
        return "xla"

    @property
    def group_name(self) -> Any:
        return self._name

    def shutdown(self) -> None:
        self._ranks.close()

    def allreduce(self, tensors: Any, opts: Any = None) -> _Work:
        self._ranks.all_reduce_each([tensors] if isinstance(tensors, Tensor) else tensors, *self._reduction(opts))
        return _Work([tensors] if isinstance(tensors, Tensor) else tensors)

    allreduce_coalesced = allreduce

    def reduce(self, tensors: list[Tensor], opts: Any) -> _Work:
        results = [self._ranks.all_reduce(tensor, *self._reduction(opts)) for tensor in tensors]
        return _filled(tensors, results) if opts.rootRank == self.rank() else _Work(tensors)

    def broadcast(self, tensors: list[Tensor], opts: Any = None) -> _Work:
        self._ranks.broadcast_each(tensors, opts.rootRank if opts else 0)
        return _Work(tensors)

    def allgather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> _Work:
        (parts,), (own,) = outputs, inputs
        if any(part.shape != own.shape for part in parts):
            return self.alltoall(parts, [own] * self.size())
        return _filled(parts, self._ranks.all_gather(own[None], 0).unbind())

    def all_gather_single(self, output: Tensor, own: Tensor, opts: Any = None) -> _Work:
        return _filled([output], [self._ranks.all_gather(own[None], 0)])

    def reduce_scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Any = None) -> _Work:
        (parts,) = inputs
        self._expect_one_each(parts)
        total = self._ranks.all_reduce(torch.cat([part.flatten() for part in parts]), *self._reduction(opts))
        return _filled(outputs, [total.split([part.numel() for part in parts])[self.rank()]])

    def reduce_scatter_single(self, output: Tensor, whole: Tensor, opts: Any = None) -> _Work:
        return _filled([output], [self._ranks.reduce_scatter(whole, *self._reduction(opts), 0)])

    def all_to_all_single(
        self, output: Tensor, own: Tensor, output_sizes: list[int], own_sizes: list[int], opts: Any = None
    ) -> _Work:
        if not output_sizes and not own_sizes:
            return _filled([output], [self._ranks.all_to_all(own, 0, 0)])
        parts = [
            x.detach().split(sizes) if sizes else x.detach().tensor_split(self.size())
            for x, sizes in ((output, output_sizes), (own, own_sizes))
        ]
        self.alltoall(*parts)
        return _Work([output])

    # Their names before PyTorch 2.13.
    _allgather_base, _reduce_scatter_base, alltoall_base = all_gather_single, reduce_scatter_single, all_to_all_single

    def alltoall(self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], opts: Any = None) -> _Work:
        self._expect_one_each(outputs, inputs)
        return self._pass(dict(enumerate(outputs)), dict(enumerate(inputs)))

    def gather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any) -> _Work:
        self._expect_one_each(*outputs)
        return self._pass(dict(enumerate(outputs[0] if outputs else [])), {opts.rootRank: inputs[0]})

    def scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Any) -> _Work:
        self._expect_one_each(*inputs)
        return self._pass({opts.rootRank: outputs[0]}, dict(enumerate(inputs[0] if inputs else [])))

    def send(self, tensors: list[Tensor], peer: int, tag: int) -> _Work:
        self._ranks.send(tensors[0], peer, tag)
        return _Work(tensors)

    def recv(self, tensors: list[Tensor], peer: int, tag: int) -> _Work:
        """It takes place at the wait, so that sends that come before that cannot be held up behind it."""
        waiting = self._receives[peer, tag]
        waiting.append(own := list(tensors))

        def finish() -> None:
            while any(each is own for each in waiting):
                self._ranks.receive(waiting.popleft()[0], peer, tag)

        return _Work(tensors, finish)

    def recv_anysource(self, tensors: list[Tensor], tag: int) -> _Work:
        raise NotImplementedError("The xla back end cannot receive from any rank: give recv a src")

    def barrier(self, opts: Any = None) -> _Work:
        self._ranks.barrier()
        return _Work()

    def _reduction(self, opts: Any) -> tuple[str, float]:
        operation = getattr(opts, "reduceOp", opts)
        name = "SUM" if operation is None else getattr(operation, "op", operation).name
        if name not in _REDUCTIONS:
            raise NotImplementedError(f"The xla back end has no ReduceOp.{name}")
        return _REDUCTIONS[name], 1 / self.size() if name == "AVG" else 1

    def _expect_one_each(self, *lists: Sequence[Tensor]) -> None:
        for tensors in lists:
            if len(tensors) != self.size():
                raise ValueError(f"Expected a tensor for each of {self.size()} ranks, but got {len(tensors)}")

    def _pass(self, incoming: dict[int, Tensor], outgoing: dict[int, Tensor]) -> _Work:
        for peer in outgoing.keys() - {self.rank()}:
            self._ranks.send(outgoing[peer], peer, _OWN_TAG)
        for peer, tensor in incoming.items():
            if peer == self.rank():
                _filled([tensor], [outgoing[peer]])
            else:
                self._ranks.receive(tensor, peer, _OWN_TAG)
        return _Work(incoming.values())


@torch.no_grad()
def _filled(outputs: Sequence[Tensor], results: Sequence[Tensor]) -> _Work:
    wanted, given = ([(tensor.numel(), tensor.dtype) for tensor in tensors] for tensors in (results, outputs))
    if wanted != given:
        raise ValueError(f"Expected outputs whose numbers of elements and types are {wanted}, but got {given}")
    for output, result in zip(outputs, results, strict=True):
        output.copy_(result.reshape(output.shape))
    return _Work(outputs)


def _create(options: Any, _: object) -> ProcessGroupXla:
    members = options.global_ranks_in_group or range(options.group_size)
    is_default = options.timeout == dist.constants.default_pg_timeout
    wait = _world.timeout() if is_default else options.timeout
    return ProcessGroupXla(
        _world.current().connect(options.store, options.group_rank, list(members), wait), options.group_id
    )


def _meet(url: str, **_: object) -> Iterator[tuple[dist.Store, int, int]]:
    world = _world.current()
    # A program may destroy its group and make another.
    yield (
        dist.PrefixStore(f"start {world.store.add(f'starts of {world.rank}', 1)}", world.store),
        world.rank,
        world.size,
    )


def _register() -> None:
    dist.Backend.register_backend("xla", _create, extended_api=True, devices=["xla"])
    dist.register_rendezvous_handler("xla", _meet)
    handlers = importlib.import_module("torch.distributed.rendezvous")._rendezvous_handlers
    from_environment = handlers["env"]

    def meet_by_default(url: str, **options: Any) -> Any:
        """The ranks of a local launch need no address."""
        needs_none = "MASTER_ADDR" not in os.environ and _world.current().size > 1 and not _world.is_under_torchrun()
        return (_meet if needs_none else from_environment)(url, **options)

    handlers["env"] = meet_by_default


_register()
