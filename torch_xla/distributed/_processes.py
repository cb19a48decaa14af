"""The processes of a launch on one host, and what happens to the rest when one fails."""

import contextlib
import multiprocessing
import multiprocessing.connection
import multiprocessing.util
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, cast

import torch
import torch.distributed as dist
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException

from torch_xla import _XLAC, _api, _world

_POLL_SECONDS = 0.1
# One failure soon causes others, which may be heard of first.
_SECONDS_TO_LISTEN = 0.5
_SECONDS_TO_END = 3


class Launch:
    """Like the context that `torch.multiprocessing.spawn` returns."""

    def __init__(
        self, function: Callable[..., object], args: Sequence[Any], count: int, daemon: bool, start_method: str
    ) -> None:
        context: Any = multiprocessing.get_context(start_method)
        # The ranks meet in a file that only this user can open, so nothing but Gloo listens.
        self._folder = tempfile.mkdtemp(dir=multiprocessing.util.get_temp_dir())
        self.processes: list[BaseProcess] = []
        self._reports: dict[int, Any] = {}
        self._tracebacks: dict[int, str] = {}
        threads = max(torch.get_num_threads() // count, 1)
        try:
            for rank in range(count):
                self._reports[rank], report = context.Pipe(duplex=False)
                words = function, args, rank, count, threads, self._folder, report
                process = context.Process(target=_be_rank, args=words, daemon=daemon)
                with report:
                    process.start()
                self.processes.append(process)
        except BaseException:
            self.end()
            raise

    def pids(self) -> list[int | None]:
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None) -> bool:
        """Whether all ranks have returned. If one fails, this ends the others and raises."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        try:
            while not (self._tracebacks or any(process.exitcode for process in self.processes)):
                if all(process.exitcode == 0 for process in self.processes):
                    shutil.rmtree(self._folder, ignore_errors=True)
                    return True
                if time.monotonic() >= deadline:
                    return False
                self._listen()
            last = time.monotonic() + _SECONDS_TO_LISTEN
            while time.monotonic() < last:
                self._listen()
            raise self._first_cause()
        except BaseException:
            self.end()
            raise

    def end(self) -> None:
        """Ends each rank, and whatever it has started."""
        for number in signal.SIGTERM, signal.SIGKILL:
            deadline = time.monotonic() + _SECONDS_TO_END
            for process in self.processes:
                try:
                    os.killpg(cast(int, process.pid), number)
                except ProcessLookupError:
                    process.kill()  # It has ended, or has yet to lead a group.
            for process in self.processes:
                process.join(max(deadline - time.monotonic(), 0))
        shutil.rmtree(self._folder, ignore_errors=True)

    def _listen(self) -> None:
        # A rank's own children hold its sentinel too, so that alone cannot tell of its end.
        sentinels = [process.sentinel for process in self.processes if process.exitcode is None]
        multiprocessing.connection.wait([*self._reports.values(), *sentinels], _POLL_SECONDS)
        for rank in [rank for rank, report in self._reports.items() if report.poll()]:
            with self._reports.pop(rank) as report, contextlib.suppress(EOFError):
                self._tracebacks[rank] = report.recv()

    def _first_cause(self) -> Exception:
        causes = [rank for rank, text in self._tracebacks.items() if _XLAC.COLLECTIVE_FAILED not in text]
        ended = [
            rank for rank, process in enumerate(self.processes) if process.exitcode and rank not in self._tracebacks
        ]
        rank = [*causes, *ended, *self._tracebacks][0]
        pid, status = self.processes[rank].pid or 0, self.processes[rank].exitcode or 0
        if rank in self._tracebacks:
            return ProcessRaisedException(f"Rank {rank} raised:\n{self._tracebacks[rank]}", rank, pid)
        if status > 0:
            return ProcessExitedException(f"Rank {rank} exited with status {status}", rank, pid, status)
        return ProcessExitedException(
            f"Rank {rank} was killed by signal {-status} ({signal.strsignal(-status)})", rank, pid, status
        )


def _be_rank(
    function: Callable[..., object], args: Sequence[Any], rank: int, count: int, threads: int, folder: str, report: Any
) -> None:
    parent = os.getppid()
    os.setpgrp()
    # In a group of its own, it would otherwise be stopped for writing to some terminals.
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.environ["PJRT_LOCAL_PROCESS_RANK"] = str(rank)
    # For the Gloo groups that the user makes.
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.set_num_threads(threads)
    _keep_to_own_cores(rank, count)
    world = _world.World(rank, count, rank, count, lambda: dist.FileStore(f"{folder}/store"))
    _world.join_as_process(world)
    try:
        run_as_rank(lambda: function(rank, *args))
    except SystemExit:
        raise
    except BaseException:
        sys.stdout.flush()
        with contextlib.suppress(BrokenPipeError):
            report.send(traceback.format_exc())
        # The parent's death may be the cause, and then nobody else will end what this rank has started.
        if os.getppid() != parent:
            os.killpg(0, signal.SIGKILL)
        sys.exit(1)


def _keep_to_own_cores(rank: int, count: int) -> None:
    """Else Gloo's threads wake on another rank's cores, and all ranks then wait for that one."""

    def core_of(processor: int) -> int:
        siblings = Path(f"/sys/devices/system/cpu/cpu{processor}/topology/thread_siblings_list")
        return int(re.split("[,-]", siblings.read_text())[0]) if siblings.exists() else processor

    processors = sorted(os.sched_getaffinity(0), key=core_of)
    if share := len(processors) // count:
        os.sched_setaffinity(0, processors[rank * share :][:share])


def run_as_rank(function: Callable[[], object]) -> None:
    """Connects first, so that a rank that returns early is missed at once."""
    world = _world.current()
    world.ranks()
    try:
        function()
    except SystemExit as ending:
        if ending.code:
            raise
    _api.sync()
    _XLAC.finish()
    world.close()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.killpg(0, signal.SIGKILL)
