"""Checkpoints with a file for each tensor: the rest of the data is at `path`, and the tensors in `path.tensors/`."""

import fcntl
import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from torch_xla import _saving, _structures


@dataclass
class TensorReference:
    tid: int


def save(data: Any, path: _saving.PathLike, master_only: bool = True, global_master: bool = False) -> None:
    """As `xm.save`. The earlier checkpoint's tensors stay until the new one is whole."""
    if not _saving.is_writer(master_only, global_master):
        return
    _saving.check_folder(path)
    _folder(path).mkdir(exist_ok=True)
    # Hosts that share the folder would otherwise delete each other's tensors.
    with open(_folder(path) / "lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        matches = (re.fullmatch(r"tensor_(\d+)\.pt", name) for name in os.listdir(_folder(path)))
        earlier = [int(match[1]) for match in matches if match]
        _write(data, path, itertools.count(max(earlier, default=-1) + 1))
        for number in earlier:
            _file(path, number).unlink(missing_ok=True)


def _write(data: Any, path: _saving.PathLike, numbers: Iterator[int]) -> None:
    def write_tensor(tensor: torch.Tensor) -> TensorReference:
        reference = TensorReference(next(numbers))
        with _saving.replacing(_file(path, reference.tid)) as file:
            torch.save(tensor.detach().to("cpu", copy=True), file)
        return reference

    with _saving.replacing(path) as skeleton:
        _saving.save_as_cpu(_structures.replace_each(data, torch.Tensor, write_tensor), skeleton)


def load(path: _saving.PathLike) -> Any:
    """The data, with its tensors on the CPU. Like `torch.load`, it builds only types that are known to be safe."""
    with torch.serialization.safe_globals([TensorReference]):
        skeleton = torch.load(path, weights_only=True)
    return _structures.replace_each(
        skeleton, TensorReference, lambda reference: torch.load(_file(path, int(reference.tid)), weights_only=True)
    )


def _folder(path: _saving.PathLike) -> Path:
    return Path(f"{os.fspath(path)}.tensors")


def _file(path: _saving.PathLike, number: int) -> Path:
    return _folder(path) / f"tensor_{number}.pt"
