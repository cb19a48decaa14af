"""Every change that importing us makes to PyTorch's Python side. None alters what another device computes."""

import atexit
import os
import sys

import torch

from torch_xla import _XLAC, _device_module, _world
from torch_xla._patches import attention, backward, copying, losses, optimizers, seeding


def apply() -> None:
    torch._register_device_module("xla", _device_module)
    for topic in attention, backward, copying, losses, optimizers, seeding:
        topic.apply()
    atexit.register(_finish)
    os.register_at_fork(before=_XLAC.dismiss_threads)
    # A child would inherit the lock of a thread that it does not have, so a fork waits for a compile or a run.
    os.register_at_fork(
        before=_XLAC.lock_runtime, after_in_parent=_XLAC.unlock_runtime, after_in_child=_XLAC.unlock_runtime
    )


def _finish() -> None:
    """A plug-in must not be at work while its library is torn down, and no failure may go untold."""
    try:
        # After an exception, the other ranks learn of the end from their connections.
        if not hasattr(sys, "last_value"):
            _world.close_process()
        _XLAC.finish()
    except Exception as error:
        print(f"A step on the xla device failed, and nothing read it. {type(error).__name__}: {error}", file=sys.stderr)
