"""Runs functions in processes that have not used the device, and on ranks of each kind."""

import importlib.util
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch

import torch_xla.distributed.xla_multiprocessing as xmp
from torch_xla import runtime
from torch_xla.distributed.data_parallel import DataParallel

# Turns a hang into a failure.
SECONDS_ALLOWED = 120
needs_xla = pytest.mark.skipif(importlib.util.find_spec("xla_plugins") is None, reason="only x86-64 has xla-cpu-pjrt")

_context = multiprocessing.get_context("forkserver")
# Every optimizer imports the last.
_context.set_forkserver_preload(["pytest", "torch_xla", "torch._dynamo"])


def _with_settings(variables, function, args):
    signal.alarm(SECONDS_ALLOWED)
    os.environ.update({"PJRT_DEVICE": "CPU"} | variables)
    return function(*args)


def fresh(function, *args, **variables):
    with ProcessPoolExecutor(1, _context) as child:
        return child.submit(_with_settings, variables, function, args).result()


def fork(function, count, *args):
    xmp.spawn(function, (count, *args), count, start_method="fork")


def in_threads(function, count, *args):
    DataParallel(torch.nn.Identity())(lambda *_: function(runtime.global_ordinal(), count, *args), [])


def on_ranks(function, count, *args, threads=False, **variables):
    """Calls `function(rank, count, *args)` on each."""
    fresh(in_threads if threads else fork, function, count, *args, CPU_NUM_DEVICES=str(count), **variables)
