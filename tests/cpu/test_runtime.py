"""What only our own compiler does: it compiles through Python, and keeps its buffers in host memory."""

import ctypes
import multiprocessing
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import torch_xla
from torch_xla import _jit, debug
from torch_xla.debug import metrics


def use_device_in_child():
    torch.set_num_threads(1)
    assert (torch.ones(2, device="xla") * 3).tolist() == [3, 3]


def test_a_fork_waits_for_another_threads_compile(device, monkeypatch):
    compiling, forking = threading.Event(), threading.Event()
    compile_module = _jit.compile_module

    def held_compile(*arguments):
        compiling.set()
        forking.wait()
        return compile_module(*arguments)

    # PyTorch's first copy sets up its kernels, under a lock of its own that a fork does not wait for.
    assert torch.ones(3).to(device).tolist() == [1, 1, 1]
    monkeypatch.setattr(_jit, "compile_module", held_compile)
    child = multiprocessing.get_context("fork").Process(target=use_device_in_child, daemon=True)
    with debug.executor("compiled"), ThreadPoolExecutor(1) as pool:
        # No other test has this kernel.
        result = pool.submit(torch.zeros(3).to(device).sin().neg().sin().neg().sin().tolist)
        assert compiling.wait(60)
        forking.set()
        child.start()
        child.join(60)
        assert child.exitcode == 0
        assert result.result() == [0, 0, 0]


@pytest.mark.parametrize(("error", "expected"), [(KeyboardInterrupt, 1), (RuntimeError, 0)])
def test_an_interrupted_compile_can_be_resumed_and_a_failed_one_is_undone(error, expected, device, monkeypatch):
    def fail(*_):
        raise error

    with debug.executor("compiled"):
        tensor = torch.zeros(3).to(device)
        # No other test has these kernels.
        for _ in range(5 + expected):
            tensor.tanh_().neg_()
        tensor.cos_()
        with monkeypatch.context() as patch, pytest.raises(error):
            patch.setattr(_jit, "compile_module", fail)
            torch_xla.sync()
        assert tensor.tolist() == [expected] * 3


def test_an_updated_tensor_stays_at_its_address(device):
    with debug.executor("compiled"):
        tensor = torch.ones(64).to(device)
        address = debug.buffer_address(tensor)
        assert tensor.mul_(2).tolist() == [2] * 64
        assert debug.buffer_address(tensor) == address is not None


def test_the_reference_executor_runs_none_of_our_kernels(device):
    for executor, kernels in ("reference", None), ("compiled", 1):
        with debug.executor(executor):
            assert (torch.ones(3).to(device) * 2).tolist() == [2, 2, 2]
            assert metrics.counter_value("ExecutedKernels") == kernels


def test_a_weighted_sum_over_a_growing_sequence_needs_no_new_kernel(device):
    with debug.executor("compiled"):
        for length in range(65, 80):
            weights, values = torch.randn(4, 1, length), torch.randn(4, length, 64)
            torch.testing.assert_close((weights.to(device) @ values.to(device)).cpu(), weights @ values)
            if length == 65:
                metrics.clear_counters()
    assert not metrics.counter_value("CompiledKernels")


def test_pytorchs_limit_on_instructions_holds_for_our_kernels(monkeypatch):
    monkeypatch.setattr(_jit.llvm, "get_host_cpu_features", lambda: _jit.llvm.FeatureMap(avx2=True, avx512vl=True))
    for capability, features in ("AVX512", "+avx2,+avx512vl"), ("AVX2", "+avx2,-avx512vl"):
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda capability=capability: capability)
        assert _jit.host.__wrapped__()[2] == features


def test_an_engine_goes_with_its_last_library_and_the_others_still_run():
    code = _jit.compile_module("define i32 @answer() {\nret i32 42\n}")
    size = _jit._LIBRARIES_IN_AN_ENGINE
    first, *middle, last = (_jit.link(code, ["answer"])[0] for _ in range(3 * size))
    engine = weakref.ref(_jit._libraries[middle[size]][1])
    for address in middle:
        _jit.unload_module(address)
    assert engine() is None
    for address in first, last:
        assert ctypes.CFUNCTYPE(ctypes.c_int)(address)() == 42
        _jit.unload_module(address)


def test_a_narrow_product_whose_sizes_keep_changing_stops_needing_kernels(device):
    weight = torch.randn(24, 8)

    def kernels_for(row_counts):
        metrics.clear_counters()
        for rows in row_counts:
            x = torch.randn(rows, 24)
            torch.testing.assert_close(
                (x.to(device).T @ (x.to(device) @ weight.to(device))).cpu() / rows,
                x.T @ (x @ weight) / rows,
                rtol=1e-4,
                atol=1e-4,
            )
        return metrics.counter_value("CompiledKernels") or 0

    # A size may still call for a tile of a new form.
    early, late = range(2401, 3361, 48), range(3361, 4321, 48)
    kernels_for(early)
    assert kernels_for(late) < len(late) / 2
