"""Feeds a loader's batches to devices. Usually imported as `pl`."""

import collections
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, cast

from torch_xla import _XLAC, _api, _structures

# These tune upstream's uploading threads. Each batch is uploaded by the thread that takes it.
_IGNORED_OPTIONS = {"batchdim", "device_prefetch_size", "host_to_device_transfer_threads"}
_SECONDS_TO_STOP = 5


class ParallelLoader:
    """One pass over a loader, whose batches go to the devices in turn. A last round that is incomplete is dropped.

    A thread reads up to `loader_prefetch_size` batches ahead for each device; with 0, none does.
    """

    def __init__(
        self,
        cpu_loader: Iterable[Any],
        devices: Sequence[_api.DeviceLike],
        batchdim: int = 0,
        batches_per_execution: int = 1,
        loader_prefetch_size: int = 4,
        fixed_batch_size: bool = False,
        **options: Any,
    ) -> None:
        _check_options(batches_per_execution, loader_prefetch_size, **options)
        self._devices = [_api.resolve_device(device) for device in devices]
        if not self._devices or len(set(self._devices)) < len(self._devices):
            raise ValueError(f"ParallelLoader: expected one or more distinct devices, but got {list(devices)}")
        self._loader, self._period = cpu_loader, batches_per_execution
        batches = _while_one_size(cpu_loader, batchdim) if fixed_batch_size else iter(cpu_loader)
        self._dealer = _Dealer(batches, len(self._devices), loader_prefetch_size)
        weakref.finalize(self, self._dealer.close)

    def per_device_samples(self) -> int:
        return len(cast(Sized, self._loader)) // len(self._devices)

    def per_device_loader(self, device: _api.DeviceLike) -> "PerDeviceLoader":
        self._place_of(device)
        return PerDeviceLoader(self, device)

    def next_item(self, device: _api.DeviceLike) -> Any:
        """The device's next batch, or None after its last."""
        return next(iter(self._take(device)), None)

    def close(self) -> None:
        self._dealer.close()

    def _take(self, device: _api.DeviceLike) -> list[Any]:
        """One batch, or none."""
        place = self._place_of(device)
        return [_structures.moved(batch, self._devices[place]) for batch in self._dealer.take(place)]

    def _place_of(self, device: _api.DeviceLike) -> int:
        if _api.resolve_device(device) not in self._devices:
            raise ValueError(f"This ParallelLoader serves {', '.join(map(str, self._devices))}, and not {device}")
        return self._devices.index(_api.resolve_device(device))


class PerDeviceLoader:
    """Yields one device's batches. It syncs before each, or every `batches_per_execution`th, and at the end."""

    def __init__(self, loader: ParallelLoader, device: _api.DeviceLike) -> None:
        self._loader, self._device, self._taken = loader, device, 0

    def __len__(self) -> int:
        return self._loader.per_device_samples()

    def __iter__(self) -> "PerDeviceLoader":
        return self

    def __next__(self) -> Any:
        is_due = self._taken % self._loader._period == 0
        if is_due:
            _api.sync()
        for batch in self._loader._take(self._device):
            self._taken += 1
            return batch
        if not is_due:
            _api.sync()
        raise StopIteration

    next = __next__


class MpDeviceLoader:
    """A `ParallelLoader` for one device, made anew for each pass."""

    def __init__(self, loader: Iterable[Any], device: _api.DeviceLike, **kwargs: Any) -> None:
        _check_options(**kwargs)
        # Accelerate and Transformers reach for these names.
        self._loader = loader
        self._device = _api.resolve_device(device)
        self._parallel_loader_kwargs = kwargs

    def __len__(self) -> int:
        return len(cast(Sized, self._loader))

    def __iter__(self) -> Iterator[Any]:
        return ParallelLoader(self._loader, [self._device], **self._parallel_loader_kwargs).per_device_loader(
            self._device
        )


def _check_options(
    batches_per_execution: int = 1, loader_prefetch_size: int = 0, fixed_batch_size: bool = False, **others: Any
) -> None:
    if unknown := {name for name, value in others.items() if value is not None} - _IGNORED_OPTIONS:
        raise TypeError(f"The loader does not support {', '.join(sorted(unknown))}")
    if batches_per_execution < 1:
        raise ValueError(f"batches_per_execution must be at least 1, but is {batches_per_execution}")
    if loader_prefetch_size < 0:
        raise ValueError(f"loader_prefetch_size must be at least 0, but is {loader_prefetch_size}")


def _while_one_size(batches: Iterable[Any], dim: int) -> Iterator[Any]:
    sizes: set[tuple[int, ...]] = set()
    for batch in batches:
        sizes.add(tuple(tensor.shape[dim] for tensor in _structures.tensors_in(batch) if tensor.dim() > dim))
        if len(sizes) > 1:
            return
        yield batch


class _Dealer:
    """Reads rounds of batches, one for each of `count` takers."""

    def __init__(self, batches: Iterator[Any], count: int, rounds_ahead: int) -> None:
        self._rounds = zip(*[batches] * count, strict=False)
        self._hands: list[collections.deque[Any]] = [collections.deque() for _ in range(count)]
        self._rounds_ahead = rounds_ahead
        self._changed = threading.Condition()
        self._reader: threading.Thread | None = None
        self._is_over = False
        self._error: BaseException | None = None

    def take(self, place: int) -> list[Any]:
        hand = self._hands[place]
        with self._changed:
            # A sampler draws its seed with the first batch, which the taker therefore reads itself.
            if self._reader is None and not hand and not self._is_over:
                self._read_round()
                # Ops that another thread recorded would fall anywhere in the step.
                if self._rounds_ahead and not any(x.device.type == "xla" for x in _structures.tensors_in(list(hand))):
                    self._reader = threading.Thread(target=self._read_ahead, daemon=True)
                    self._reader.start()
            self._changed.wait_for(lambda: hand or self._is_over)
            if not hand and self._error:
                raise self._error
            self._changed.notify_all()
            return [hand.popleft()] if hand else []

    def close(self) -> None:
        with self._changed:
            self._is_over = True
            for hand in self._hands:
                hand.clear()
            self._changed.notify_all()
        # The next pass may use the same loader, and its workers.
        if self._reader and self._reader is not threading.current_thread():
            self._reader.join(_SECONDS_TO_STOP)

    def _read_round(self) -> None:
        try:
            batches = next(self._rounds, ())
        except BaseException as error:
            batches, self._error = (), error
        with self._changed:
            for hand, batch in zip(self._hands, () if self._is_over else batches, strict=False):
                hand.append(batch)
            self._is_over = self._is_over or not batches
            self._changed.notify_all()

    def _read_ahead(self) -> None:
        # Helpers of this thread would spin against the device's.
        _XLAC.work_alone()
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._is_over or min(map(len, self._hands)) < self._rounds_ahead)
                if self._is_over:
                    return
            self._read_round()
