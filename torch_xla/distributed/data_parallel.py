"""Trains a copy of a model on each of this process's devices, with a thread each. Usually imported as `dp`."""

import copy
import queue
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from torch_xla import _XLAC, _api, _world
from torch_xla.distributed._processes import run_as_rank
from torch_xla.distributed.parallel_loader import ParallelLoader

# After one thread has failed, the others get this long to come to a batch or a collective, where they stop.
_SECONDS_TO_STOP = 5


class Context:
    """What a device's loop keeps from one call to the next, such as its optimizer."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def getattr_or(self, name: str, defval: Any) -> Any:
        """The attribute, which is first set to `defval`, or to what that returns if it can be called."""
        if not hasattr(self, name):
            setattr(self, name, defval() if callable(defval) else defval)
        return getattr(self, name)


class DataParallel:
    """`network` is a module, or makes one. With `device_ids=[]`, the loop runs on the CPU in plain PyTorch."""

    def __init__(
        self,
        network: nn.Module | Callable[[], nn.Module],
        device_ids: Sequence[_api.DeviceLike] | None = None,
        **loader_kwargs: Any,
    ) -> None:
        self.devices = _api.devices() if device_ids is None else [_api.resolve_device(each) for each in device_ids]
        if len(set(self.devices)) < len(self.devices):
            raise ValueError(f"DataParallel: expected distinct devices, but got {device_ids}")
        module = network if isinstance(network, nn.Module) else network()
        self.models = [copy.deepcopy(module).to(device) for device in self.devices] or [module]
        self._contexts = [Context(device) for device in self.devices or [torch.device("cpu")]]
        self._loader_kwargs = loader_kwargs

    def __call__(
        self, loop_fn: Callable[..., Any], loader: Iterable[Any], batchdim: int = 0, **kwargs: Any
    ) -> list[Any]:
        """The results of `loop_fn(model, batches, device, context)` on each device, or the first exception."""
        if not self.devices:
            return [loop_fn(self.models[0], loader, self._contexts[0].device, self._contexts[0])]
        if _world.current().size > 1:
            raise RuntimeError("DataParallel makes ranks of its own, so it cannot run inside a rank of a launch")
        batches = ParallelLoader(loader, self.devices, batchdim, **self._loader_kwargs | kwargs)
        count, store, indices = len(self.devices), dist.HashStore(), [device.index for device in self.devices]
        worlds = [_world.World(rank, count, rank, count, lambda: store, indices) for rank in range(count)]
        results: list[Any] = [None] * count
        outcomes: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

        def be_rank(rank: int) -> None:
            device = self.devices[rank]

            def loop() -> None:
                results[rank] = loop_fn(
                    self.models[rank], batches.per_device_loader(device), device, self._contexts[rank]
                )

            try:
                _XLAC.confine_thread(device)
                _world.join_as_thread(worlds[rank])
                run_as_rank(loop)
                outcomes.put(None)
            except BaseException as error:
                outcomes.put(error)

        ranks = [threading.Thread(target=be_rank, args=(rank,), daemon=True) for rank in range(count)]
        for thread in ranks:
            thread.start()
        try:
            for _ in ranks:
                if error := outcomes.get():
                    raise error
        except BaseException as error:
            for world in worlds:
                world.give_up(f"a thread raised {type(error).__name__}")
            batches.close()
            for thread in ranks:
                thread.join(_SECONDS_TO_STOP / count)
            others = [outcomes.get() for _ in range(outcomes.qsize())]
            causes = [each for each in (error, *others) if each and _XLAC.COLLECTIVE_FAILED not in str(each)]
            if causes and causes[0] is not error:
                raise causes[0] from None
            raise
        batches.close()
        return results
