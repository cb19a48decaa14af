"""Writes files that plain PyTorch opens, and that a kill cannot leave half written."""

import contextlib
import os
import secrets
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import torch

from torch_xla import _XLAC, _world

PathLike = str | os.PathLike[str]


class _Labelling(threading.local):
    as_cpu = False


_labelling = _Labelling()


def location_of(storage: Any) -> str | None:
    """What `torch.save` records as a storage's device, if it is ours."""
    if storage.device.type != "xla":
        return None
    return "cpu" if _labelling.as_cpu else str(storage.device)


def save_as_cpu(data: Any, file: IO[bytes]) -> None:
    """Tensors come to the host one at a time, and views keep their sharing."""
    _labelling.as_cpu = True
    try:
        torch.save(data, file)
    finally:
        _labelling.as_cpu = False


def is_writer(master_only: bool, global_master: bool) -> bool:
    # The writer's tensors may be waiting for this rank's part of a collective.
    _XLAC.flush_exchanges()
    world = _world.current()
    return not master_only or (world.rank if global_master else world.local_rank) == 0


def check_folder(path: PathLike) -> None:
    if not (folder := Path(path).parent).is_dir():
        raise FileNotFoundError(f"Cannot save to {os.fspath(path)}: the folder {folder} does not exist")


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of the one at `path` once it is whole and on disk."""
    if Path(path).exists() and not Path(path).is_file():
        with open(path, "wb") as device:
            yield device
        return
    target = Path(path).resolve()
    check_folder(target)
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"Cannot save to {os.fspath(path)}: the file is read-only")
    draft = target.with_name(f".{target.name[:48]}.{secrets.token_hex(6)}.tmp")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
