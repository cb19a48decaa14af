"""Runs a function once for each device, in a process each. Usually imported as `xmp`."""

import multiprocessing
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from typing import Any, TypeVar

import torch.distributed as dist
from torch import nn

from torch_xla import _XLAC, _api, _world, runtime
from torch_xla.distributed._processes import Launch

Result = TypeVar("Result")

_MOST_PROCESSES = 1024


def spawn(
    fn: Callable[..., object],
    args: Sequence[Any] = (),
    nprocs: int | None = None,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> Launch | None:
    """Calls `fn(rank, *args)` in `nprocs` processes, by default one for each device. One alone runs in this process.

    If a rank fails, the others are ended, and this raises with the rank's number and traceback.
    """
    if nprocs is not None and not (isinstance(nprocs, int) and 1 <= nprocs <= _MOST_PROCESSES):
        raise ValueError(f"spawn: nprocs must be None or a whole number from 1 to {_MOST_PROCESSES}, but is {nprocs!r}")
    if _world.is_under_torchrun():
        if nprocs not in (None, 1, started := _world.current().local_size):
            raise ValueError(
                f"spawn: nprocs is {nprocs}, but RANK is set, by a launcher that has {started} on this host"
            )
        _world.current().ranks()
        fn(runtime.local_ordinal(), *args)
        return None
    count = nprocs or _count_devices()
    if count == 1:
        fn(0, *args)
        return None
    ranks = Launch(fn, args, count, daemon, start_method)
    if not join:
        return ranks
    ranks.join()
    return None


def launch(
    fn: Callable[..., object], args: Sequence[Any] = (), start_method: str = "spawn", debug_single_process: bool = False
) -> None:
    """`spawn` on all devices. Under `torchrun`, which has made the processes, it calls `fn(local rank, *args)`."""
    spawn(fn, args, 1 if debug_single_process else None, start_method=start_method)


def _count_devices() -> int:
    if _XLAC.has_chosen_devices():
        return _api.device_count()
    # Counting would start the driver, which forked ranks could then not use.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(_api.device_count).result()


class MpSerialExecutor:
    """Lets one of a host's ranks run at a time.

    All executors share one turn, because under `spawn` each rank makes its own copy of one that is at module level.
    """

    _lock = threading.RLock()
    _has_turn = False

    def run(self, fn: Callable[[], Result]) -> Result:
        world = _world.current()
        # Another rank may hold the turn while it waits for this one's part of a collective.
        _XLAC.flush_exchanges()
        with self._lock:
            if world.size == 1 or world.devices or MpSerialExecutor._has_turn:
                return fn()
            queue = dist.PrefixStore(f"lazuli/turns after {world.rank - world.local_rank}", world.store)
            if (ticket := queue.add("tickets", 1)) > 1:
                queue.wait([str(ticket)], timedelta(days=7))
            MpSerialExecutor._has_turn = True
            try:
                return fn()
            finally:
                MpSerialExecutor._has_turn = False
                queue.set(str(ticket + 1), "")


class MpModelWrapper:
    """Holds a model that is built once, before the ranks start."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model

    def to(self, device: _api.DeviceLike) -> nn.Module:
        """One rank moves its model at a time, which bounds the host's memory."""
        return MpSerialExecutor().run(lambda: self._model.to(device))
