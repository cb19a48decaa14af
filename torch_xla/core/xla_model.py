"""Helpers for training loops, usually imported as `xm`."""

import functools
import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import IO, Any, TextIO, TypedDict

import torch

from torch_xla import _XLAC, _api, _saving, debug, runtime
from torch_xla._api import DeviceLike
from torch_xla.core._collectives import (  # noqa: F401
    REDUCE_AND,
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCE_MUL,
    REDUCE_OR,
    REDUCE_SUM,
    _fetch_gradients,
    all_gather,
    all_reduce,
    all_to_all,
    broadcast_master_param,
    collective_broadcast,
    collective_permute,
    do_on_ordinals,
    mesh_reduce,
    recv,
    reduce_gradients,
    reduce_scatter,
    rendezvous,
    send,
)

_SEEDS = 1 << 32


class MemoryInfo(TypedDict):
    bytes_used: int
    bytes_limit: int
    peak_bytes_used: int
    kb_free: int
    kb_total: int


def xla_device(n: int | None = None, devkind: str | None = None) -> torch.device:
    """`torch_xla.device(n)`, or the first device of `devkind`. Raises unless the device is of that kind."""
    if devkind is None:
        return _api.device(n)
    for device in _api.devices_of_kind(devkind):
        if n in (None, device.index):
            return device
    have = ", ".join(f"xla:{index} is {name}" for index, name in enumerate(_api.hardware_names()))
    raise RuntimeError(f"There is no xla device of kind {devkind!r}{'' if n is None else f' at xla:{n}'}; {have}")


def get_xla_supported_devices(devkind: str | int | None = None, max_devices: int | None = None) -> list[str] | None:
    """The names of the devices of `devkind`, by default that of xla:0, or None if there is none.

    A number in first place is `max_devices`.
    """
    if isinstance(devkind, int):
        devkind, max_devices = None, devkind
    devices = _api.devices() if devkind is None else _api.devices_of_kind(devkind)
    return [str(device) for device in devices[:max_devices]] if devices else None


def xla_real_devices(devices: Iterable[DeviceLike] | None = None) -> list[str]:
    """The hardware behind each of `devices`, or by default behind every device, as in "CUDA:0"."""
    names = _api.hardware_names()
    return names if devices is None else [names[_api.resolve_device(device).index] for device in devices]


def xla_device_hw(device: DeviceLike) -> str:
    """The class of hardware, as in "CPU" or "CUDA"."""
    return _XLAC.device_kinds()[_api.resolve_device(device).index]


def xla_device_kind(device: DeviceLike | None = None) -> str:
    """What runs the graphs, as in "CPU (znver5, AVX-512)"."""
    return _XLAC.device_description(_api.resolve_device(device))


def get_memory_info(device: DeviceLike | None = None) -> MemoryInfo:
    """What the device holds now; pending work has no memory yet."""
    used, peak, limit = _XLAC.memory_use(_api.resolve_device(device))
    return MemoryInfo(
        bytes_used=used, bytes_limit=limit, peak_bytes_used=peak, kb_free=(limit - used) // 1024, kb_total=limit // 1024
    )


def get_rng_state(device: DeviceLike | None = None) -> int:
    """The generator's state as one number that an int64 holds: its seed, and above that how many draws it has made.

    A seed of more than 32 bits leaves no room for the count, so such a generator first draws itself a shorter seed.
    """
    generator = _api.generator(device)
    seed, draws = generator.initial_seed(), generator.get_offset()
    if seed >= _SEEDS or draws >= _SEEDS // 2:
        seed, draws = hash((seed, draws)) % _SEEDS, 0
        generator.manual_seed(seed)
    return draws * _SEEDS + seed


def set_rng_state(seed: int, device: DeviceLike | None = None) -> None:
    """Takes a seed, or a state from `get_rng_state`."""
    draws, seed = divmod(int(seed) % _SEEDS**2, _SEEDS)
    _api.generator(device).manual_seed(seed).set_offset(draws)


def fork_rng(device: DeviceLike | None = None, enabled: bool = True) -> AbstractContextManager[None]:
    """Puts the device's generator back on exit."""
    return _api.forked_generators([_api.resolve_device(device)] if enabled else [])


def get_stablehlo(tensors: Iterable[torch.Tensor] | None = None) -> str:
    """The pending graph, or the part of it that `tensors` wait for."""
    return debug.pending_graph(format="stablehlo", tensors=tensors)


def is_xla_tensor(tensor: torch.Tensor) -> bool:
    return tensor.device.type == "xla"


def get_ordinal(defval: int = 0) -> int:
    """This rank's number, or `defval` if it is alone."""
    return runtime.global_ordinal() if runtime.world_size() > 1 else defval


def xrt_world_size(defval: int = 1) -> int:
    return runtime.world_size() if runtime.world_size() > 1 else defval


def get_local_ordinal(defval: int = 0) -> int:
    return runtime.local_ordinal() if runtime.world_size() > 1 else defval


def is_master_ordinal(local: bool = True) -> bool:
    return (runtime.local_ordinal() if local else runtime.global_ordinal()) == 0


def master_print(*args: object, fd: TextIO | None = None, local: bool = False, flush: bool = False) -> None:
    if is_master_ordinal(local):
        print(*args, file=fd or sys.stdout, flush=flush)


def mark_step(wait: bool = False, reset_scope: bool = True) -> None:
    """The older name of `torch_xla.sync`."""
    _api.sync(wait, reset_scope)


def wait_device_ops(devices: Iterable[DeviceLike] = ()) -> None:
    """Waits for work that has been launched, and launches none."""
    for device in devices:
        _api.resolve_device(device)
    _XLAC.wait()


def optimizer_step(
    optimizer: torch.optim.Optimizer,
    barrier: bool = False,
    optimizer_args: Mapping[str, Any] | None = None,
    groups: Sequence[Sequence[int]] | None = None,
    pin_layout: bool = True,
) -> Any:
    """Averages the gradients over the ranks, steps, syncs if `barrier`, and returns what the step did."""
    reduce_gradients(optimizer, groups)
    result = optimizer.step(**(optimizer_args or {}))
    if barrier:
        _api.sync()
    return result


def save(
    data: Any, file_or_path: _saving.PathLike | IO[bytes], master_only: bool = True, global_master: bool = False
) -> None:
    """`torch.save`, with our tensors as CPU tensors, on the first rank of each host. No rank waits for another.

    A file at the path stays whole until the new one is. With `global_master`, only the first rank of all writes.
    """
    if not _saving.is_writer(master_only, global_master):
        return
    if isinstance(file_or_path, str | os.PathLike):
        with _saving.replacing(file_or_path) as file:
            _saving.save_as_cpu(data, file)
    else:
        _saving.save_as_cpu(data, file_or_path)


def add_step_closure(closure: Callable[..., object], args: Iterable[object] = (), run_async: bool = False) -> None:
    """Calls `closure(*args)` after this thread's next sync, when reading the step's tensors no longer splits it.

    Closures run in order on the thread that syncs, whatever `run_async` says.
    """
    _api.step_closures.waiting.append(functools.partial(closure, *args))


class RateTracker:
    """Measures items a second. `smooth_factor` is the weight that `rate` gives to its previous answer."""

    def __init__(self, smooth_factor: float | None = None) -> None:
        self._smooth_factor = 0.4 if smooth_factor is None else smooth_factor
        self._start = self._interval_start = time.perf_counter()
        self._total = self._in_interval = 0.0
        self._rate: float | None = None

    def add(self, count: float) -> None:
        self._total += count
        self._in_interval += count

    def rate(self) -> float:
        """The rate since the last call, smoothed."""
        now = time.perf_counter()
        if now > self._interval_start:
            latest = self._in_interval / (now - self._interval_start)
            previous = latest if self._rate is None else self._rate
            self._rate = latest + self._smooth_factor * (previous - latest)
            self._interval_start, self._in_interval = now, 0.0
        return self._rate or 0.0

    def global_rate(self) -> float:
        """The rate since the tracker was made."""
        elapsed = time.perf_counter() - self._start
        return self._total / elapsed if elapsed > 0 else 0.0
