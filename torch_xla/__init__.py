"""Lazuli: PyTorch's `xla` device. Ops are recorded, and run as compiled graphs at `sync()` or when a value is read."""

from torch_xla._compatibility import check_torch

check_torch()

from torch_xla import _XLAC, _patches, debug, experimental, runtime  # noqa: E402
from torch_xla._api import device, device_count, devices, manual_seed, real_devices, sync  # noqa: E402
from torch_xla._regions import compile, step  # noqa: E402
from torch_xla.debug import metrics_saver as _metrics_saver  # noqa: E402
from torch_xla.distributed import xla_backend as _xla_backend  # noqa: E402, F401
from torch_xla.distributed.xla_multiprocessing import launch  # noqa: E402

__version__ = "2.9.0+lazuli.1"
__all__ = [
    "_XLAC",
    "compile",
    "debug",
    "device",
    "device_count",
    "devices",
    "experimental",
    "launch",
    "manual_seed",
    "real_devices",
    "runtime",
    "step",
    "sync",
]

_patches.apply()
_metrics_saver.save_at_exit()
