"""Where the calling thread stands among the ranks, and its connections to them."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from torch_xla import _XLAC

Groups = Sequence[Sequence[int]] | None


@dataclass
class World:
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1
    open_store: Callable[[], dist.Store] = dist.HashStore
    devices: Sequence[int] = ()  # Each rank's, if the ranks are threads of this process.
    connections: list[_XLAC.Ranks] = field(default_factory=list)
    _groups: dict[tuple[int, ...], _XLAC.Ranks] = field(default_factory=dict)
    _channels: dict[int, int] = field(default_factory=dict)

    @property
    def host(self) -> int:
        return self.rank // self.local_size

    @functools.cached_property
    def store(self) -> dist.Store:
        store = self.open_store()
        store.set_timeout(timeout())
        return store

    def members(self, groups: Groups) -> tuple[int, ...]:
        """The one of `groups` that has this rank. With none, all ranks."""
        if not groups:
            return tuple(range(self.size))
        if sorted(rank for group in groups for rank in group) != list(range(self.size)):
            raise ValueError(f"groups must hold each rank from 0 to {self.size - 1} once, but are {groups}")
        return next(tuple(group) for group in groups if self.rank in group)

    def ranks(self, groups: Groups = None) -> _XLAC.Ranks:
        """The first use of a group waits for all its members."""
        members = self.members(groups)
        if members not in self._groups:
            store = dist.PrefixStore(f"lazuli/{members}", self.store)
            self._groups[members] = self.connect(store, members.index(self.rank), members, timeout())
        return self._groups[members]

    def connect(self, store: dist.Store, place: int, members: Sequence[int], wait: timedelta) -> _XLAC.Ranks:
        if len(members) == 1:
            return _XLAC.Ranks()
        _XLAC.flush_exchanges()
        try:
            backend = _start_gloo(store, place, len(members), wait, is_local=1 < self.size == self.local_size)
        except RuntimeError as error:
            raise RuntimeError(
                f"{_XLAC.COLLECTIVE_FAILED}rank {members[place]} could not reach all of the ranks {list(members)} "
                f"within {wait.total_seconds():g} s. LAZULI_COLLECTIVE_TIMEOUT sets how long to wait"
            ) from error
        devices = [self.devices[member] for member in members] if self.devices else []
        self.connections.append(_XLAC.Ranks(backend, members, wait.total_seconds(), devices))
        return self.connections[-1]

    def peer_on(self, channel: int) -> int:
        """The other rank that uses the channel. The first call waits for that rank's."""
        if channel not in self._channels:
            if self.size == 1:
                raise RuntimeError("A channel joins two ranks, and this one is alone")
            _XLAC.flush_exchanges()
            store = dist.PrefixStore(f"lazuli/channel {channel}", self.store)
            if (end := store.add("ends", 1)) > 2:
                raise ValueError(f"Channel {channel} already joins two other ranks")
            store.set(str(end), str(self.rank))
            try:
                self._channels[channel] = int(store.get(str(3 - end)))
            except RuntimeError as error:
                raise RuntimeError(f"{_XLAC.COLLECTIVE_FAILED}no other rank came to channel {channel}") from error
        return self._channels[channel]

    def give_up(self, cause: str) -> None:
        for connection in self.connections:
            connection.give_up(cause)

    def close(self) -> None:
        for connection in self.connections:
            connection.close()
        self.connections.clear()


def _start_gloo(store: dist.Store, rank: int, size: int, wait: timedelta, is_local: bool) -> Any:
    gloo: Any = dist.ProcessGroupGloo
    # Gloo's threads inherit the policy. Under the usual one they take the core from a thread that holds a socket's
    # lock, and then spin on that lock for a whole time slice.
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                stack.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        if not is_local:
            return gloo(store, rank, size, wait)
        options = gloo._Options()
        options._timeout, options._devices = wait, [gloo.create_device(hostname="127.0.0.1")]
        return gloo(store, rank, size, options)


class _OfThread(threading.local):
    world: World | None = None


_of_thread = _OfThread()
_of_process: World | None = None
_alone = World()


def current() -> World:
    global _of_process
    if _of_thread.world:
        return _of_thread.world
    if _of_process is None:
        if not is_under_torchrun():
            return _alone
        _of_process = _from_environment()
    return _of_process


def join_as_process(world: World) -> None:
    global _of_process
    _of_process = world


def join_as_thread(world: World) -> None:
    _of_thread.world = world


def close_process() -> None:
    (_of_process or _alone).close()


def timeout() -> timedelta:
    return timedelta(seconds=_XLAC.collective_seconds())


def is_under_torchrun() -> bool:
    """Or under another launcher that sets the same variables."""
    rank, size = (os.environ.get(name, "").strip() for name in ("RANK", "WORLD_SIZE"))
    return bool(rank and size) and (size != "1" or dist.is_torchelastic_launched())


def _from_environment() -> World:
    def number(name: str, default: int, lowest: int, end: float) -> int:
        text = os.environ.get(name, "").strip() or str(default)
        if not (text.isdecimal() and lowest <= int(text) < end):
            bounds = f"from {lowest}" + (f" to {end - 1}" if end < float("inf") else " up")
            raise ValueError(f"{name}: expected a whole number {bounds}, but got {text!r}")
        return int(text)

    size = number("WORLD_SIZE", 1, 1, float("inf"))
    local_size = number("LOCAL_WORLD_SIZE", 1, 1, size + 1)
    rank = number("RANK", 0, 0, size)

    def open_store() -> dist.Store:
        store, _, _ = next(dist.rendezvous("env://", rank, size, timeout=timeout()))
        # torchrun keeps its store when it starts the ranks again.
        return dist.PrefixStore(os.environ.get("TORCHELASTIC_RESTART_COUNT", ""), store)

    return World(rank, size, number("LOCAL_RANK", 0, 0, size), local_size, open_store if size > 1 else dist.HashStore)
