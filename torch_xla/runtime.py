"""The process's devices, its disk cache, and where it stands among the ranks."""

import os

from torch_xla import _XLAC, _world


def device_type() -> str:
    """The kind of xla:0, as in "CPU", "CUDA" or "TPU"."""
    return _XLAC.device_kinds()[0]


def set_device_type(pjrt_device: str) -> None:
    """Sets `PJRT_DEVICE`, which is read when a device is first needed."""
    if _XLAC.has_chosen_devices() and pjrt_device.strip().upper() != os.environ.get("PJRT_DEVICE", "").strip().upper():
        raise RuntimeError(f"The devices have been chosen already: {_XLAC.reason_for_devices()}")
    os.environ["PJRT_DEVICE"] = pjrt_device


def initialize_cache(path: str | os.PathLike[str], readonly: bool = False) -> None:
    """Keeps the code that is compiled from now on under `path`, and looks there first. Child processes do too."""
    if not os.fspath(path):
        raise ValueError("initialize_cache: expected the path of a folder, but got an empty one")
    folder = os.path.abspath(os.path.expanduser(path))
    os.environ["XLA_PERSISTENT_CACHE_PATH"] = folder
    os.environ["XLA_PERSISTENT_CACHE_READ_ONLY"] = "1" if readonly else "0"
    _XLAC.set_disk_cache(os.fsencode(folder), bool(readonly))


def addressable_device_count() -> int:
    """A CPU device that follows accelerators is never a replica, and is not counted."""
    return _XLAC.device_kinds().count(device_type())


def local_device_count() -> int:
    """Of this host."""
    return local_process_count() * addressable_device_count()


def global_device_count() -> int:
    return process_count() * addressable_device_count()


def global_runtime_device_count() -> int:
    return global_device_count()


def world_size() -> int:
    return _world.current().size


def global_ordinal() -> int:
    return _world.current().rank


def local_ordinal() -> int:
    return _world.current().local_rank


def host_index() -> int:
    return _world.current().host


def process_count() -> int:
    return 1 if _world.current().devices else world_size()


def local_process_count() -> int:
    return 1 if _world.current().devices else _world.current().local_size


def process_index() -> int:
    return 0 if _world.current().devices else global_ordinal()


def is_spmd() -> bool:
    return False
