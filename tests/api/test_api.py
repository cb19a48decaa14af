import os
import threading
from collections import UserDict, namedtuple
from dataclasses import dataclass

import pytest
import torch

import torch_xla
import torch_xla.core.xla_model as xm
from torch_xla import debug
from torch_xla.debug import metrics
from torch_xla.distributed.parallel_loader import MpDeviceLoader


def test_every_name_for_the_first_device_agrees():
    device, kind = torch.device("xla:0"), os.environ["PJRT_DEVICE"].strip().upper().partition("_")[0]
    assert torch_xla.device() == xm.xla_device() == torch.ones(1, device="xla").device == device
    assert (torch_xla.devices(), torch_xla.real_devices()) == ([device], [f"{kind}:0"])
    assert xm.get_xla_supported_devices() == xm.get_xla_supported_devices(f" {kind.lower()}") == ["xla:0"]
    assert xm.get_xla_supported_devices("abacus") is None
    assert (torch_xla.runtime.world_size(), xm.is_master_ordinal(), xm.xla_device_hw("xla")) == (1, True, kind)


def test_asking_for_another_device_raises():
    with pytest.raises(ValueError, match="There is no device xla:99"):
        torch_xla.device(99)
    with pytest.raises(ValueError, match="Expected an xla device, but got cpu"):
        torch_xla.manual_seed(1, "cpu")
    with pytest.raises(RuntimeError, match="no xla device of kind 'abacus'"):
        xm.xla_device(devkind="abacus")


def test_the_device_says_what_runs_it():
    with debug.executor("compiled"):
        compiled = xm.xla_device_kind()
    with debug.executor("reference"):
        assert xm.xla_device_kind() != compiled
    assert compiled.startswith("CPU (") == (torch_xla.runtime.device_type() == "CPU")


def test_an_unknown_executor_is_refused():
    with pytest.raises(ValueError, match="expected 'compiled' or 'reference'"), debug.executor("fast"):
        pass


def test_waiting_launches_nothing_and_mark_step_does(device):
    pending = torch.ones(2, device=device)
    xm.wait_device_ops()
    assert metrics.metric_data("ExecuteTime") is None
    xm.mark_step()
    assert pending.tolist() == [1, 1]
    assert (metrics.metric_data("ExecuteTime")[0], metrics.counter_value("MarkStep")) == (1, 1)


@pytest.mark.parametrize("barrier", [False, True])
def test_optimizer_step_returns_the_closures_result_and_syncs_only_at_a_barrier(barrier, device):
    weight = torch.ones(2).to(device).requires_grad_()
    weight.grad = torch.ones_like(weight)
    result = xm.optimizer_step(torch.optim.SGD([weight], lr=0.25), barrier, optimizer_args={"closure": lambda: 7})
    assert (result, metrics.counter_value("MarkStep")) == (7, 1 if barrier else None)
    assert weight.tolist() == [0.75, 0.75]


def test_step_closures_run_once_and_in_order_after_the_sync(device):
    seen = []
    xm.add_step_closure(lambda tensor: seen.append(tensor.item()), args=(torch.ones((), device=device) * 3,))
    xm.add_step_closure(seen.append, args=("last",))
    assert seen == []
    torch_xla.sync()
    torch_xla.sync()
    assert seen == [3, "last"]


def test_the_rate_tracker_smooths(monkeypatch):
    clock = iter([0, 2, 3, 4])
    with monkeypatch.context() as patch:
        patch.setattr(xm.time, "perf_counter", lambda: next(clock))
        tracker = xm.RateTracker(smooth_factor=0.25)
        tracker.add(20)
        first = tracker.rate()
        tracker.add(30)
        rates = first, tracker.rate(), tracker.global_rate()
    assert rates == (10, 25, 12.5)


def test_the_loader_moves_nested_batches_and_leaves_the_originals(device):
    Pair = namedtuple("Pair", "image name")

    @dataclass(frozen=True)
    class Record:
        label: torch.Tensor

    batch = [Pair(torch.ones(2), "one"), UserDict(ids=(torch.ones(1),)), Record(torch.ones(1))]
    ((pair, mapping, record),) = MpDeviceLoader([batch], device)
    assert (pair.image.device, mapping["ids"][0].device, record.label.device) == (device,) * 3
    assert (pair.name, type(mapping)) == ("one", UserDict)
    assert batch[1]["ids"][0].is_cpu and batch[2].label.is_cpu


@pytest.mark.parametrize(("period", "syncs"), [(1, 5), (2, 3)])
def test_the_loader_syncs_between_batches_and_at_the_end(period, syncs, device):
    loader = MpDeviceLoader(torch.arange(4), device, batches_per_execution=period)
    for epoch in 1, 2:
        assert [batch.item() for batch in loader] == [0, 1, 2, 3]
        assert metrics.counter_value("MarkStep") == epoch * syncs
    assert len(loader) == 4


def test_the_loader_reads_ahead_within_its_bound_and_stops_when_it_is_dropped(device):
    read, has_read_ahead = [], threading.Event()

    def batches():
        for number in range(100):
            read.append(number)
            if number == 2:
                has_read_ahead.set()
            yield torch.tensor(number)

    threads = threading.active_count()
    iterator = iter(MpDeviceLoader(batches(), device, loader_prefetch_size=2))
    assert next(iterator).item() == 0 and has_read_ahead.wait(60)
    del iterator
    assert (read, threading.active_count()) == ([0, 1, 2], threads)


def test_an_error_in_the_data_comes_after_the_good_batches(device):
    seen = []
    with pytest.raises(ZeroDivisionError):
        seen.extend(batch.item() for batch in MpDeviceLoader((torch.tensor(6 // n) for n in (3, 2, 0, 1)), device))
    assert seen == [2, 3]


def test_the_loader_can_stop_at_the_first_short_batch(device):
    assert [len(batch) for batch in MpDeviceLoader(torch.ones(7).split(3), device, fixed_batch_size=True)] == [3, 3]


def test_the_loader_refuses_what_it_cannot_do(device):
    with pytest.raises(TypeError, match="does not support input_sharding"):
        MpDeviceLoader([], device, input_sharding=object())


def test_reports_show_compiles_lowered_ops_and_fallbacks(device):
    (torch.ones(11, 13).to(device) * 2).nonzero()
    full, short = metrics.metrics_report(), metrics.short_metrics_report()
    for report in full, short:
        assert "Metric: CompileTime\n  TotalSamples: 1\n" in report
        assert "Counter: aten::nonzero\n  Value: 1\n" in report
    assert "Counter: xla::mul" in full and "xla::mul" not in short
    metrics.clear_all()
    assert (metrics.metrics_report(), metrics.counter_value("xla::mul")) == ("", None)


def test_a_transformers_model_runs_with_its_weights_tied(device):
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(n_layer=1, n_head=2, n_embd=8, vocab_size=16, bos_token_id=0, eos_token_id=0)
    model, tokens = GPT2LMHeadModel(config).eval(), torch.tensor([[1, 5, 3]])
    expected = model(tokens).logits
    model.to(device)
    assert model.lm_head.weight is model.transformer.wte.weight
    torch.testing.assert_close(model(tokens.to(device)).logits.cpu(), expected)
