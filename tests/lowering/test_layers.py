"""Forms of convolutions, norms, pools and losses that PyTorch's own samples leave out."""

import pytest
import torch
import torch.nn.functional as F
from eager import assert_fails_like_eager, assert_like_eager
from layers import assert_module_like_eager, plainly
from torch import nn


def floats(*shape):
    return torch.randn(shape, requires_grad=True)


def test_time_first_convolution():
    assert_like_eager(torch.conv_tbc, floats(6, 2, 3), floats(3, 3, 4), floats(4), 1)


def test_the_convolution_that_traced_programs_call():
    options = [2], [1], [1], False, [0], 1, False, False, True, True
    assert_like_eager(torch._convolution, floats(2, 3, 7), floats(4, 3, 2), floats(4), *options)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.uint8], ids=str)
def test_integer_convolutions_wrap(dtype):
    image, weight, bias = (torch.randint(99, shape, dtype=dtype) for shape in [(2, 4, 5, 5), (6, 2, 3, 2), (6,)])
    assert_like_eager(F.conv2d, image, weight, bias, stride=2, padding=1, groups=2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("spatial", [1, 2, 3])
@pytest.mark.parametrize("kind", ["plain", "dilated", "transposed"])
def test_the_memory_format_of_a_convolution(kind, spatial, dtype):
    image = torch.randn(2, *[5] * spatial, 4, dtype=dtype).movedim(-1, 1).requires_grad_()
    weight = torch.randn(4, 4, *[2] * spatial, dtype=dtype, requires_grad=True)
    function = getattr(F, f"conv{'_transpose' * (kind == 'transposed')}{spatial}d")
    assert_like_eager(function, image, weight, dilation=2 if kind == "dilated" else 1)


def test_a_signal_takes_the_memory_format_of_the_weight():
    assert_like_eager(F.conv1d, floats(2, 3, 5), floats(4, 2, 3).mT)


@pytest.mark.parametrize("groups", [1, 4, 16, 48])
def test_group_norm_after_a_convolution_that_puts_channels_last(groups):
    def layers(x, filters, weight, bias):
        return F.group_norm(F.conv2d(x, filters), groups, weight, bias)

    assert_like_eager(layers, floats(2, 32, 20, 19), floats(48, 32, 1, 1), floats(48), floats(48))


@pytest.mark.parametrize("amounts", [(1, 2, 2, 0), (0, 7, 1, 1), (2, -1, 1, 3)], ids=str)
@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
def test_padding_of_images_larger_than_a_cache(mode, amounts):
    assert_like_eager(F.pad, floats(3, 17, 61, 53), amounts, mode)


def test_thin_and_wide_parts_of_a_large_concatenation():
    def join(x, y):
        return torch.cat([y[:, :1].exp(), x, y.T.contiguous().T[:, 1:] * 2], 1), torch.stack([x, -x.flip(0), x], 2)

    assert_like_eager(join, floats(1031, 131), floats(1031, 4))


@pytest.mark.parametrize("width", [1, 5, 300])
def test_bags_of_every_length_from_a_table_of_any_width(width):
    offsets = torch.tensor([0, 0, 1, 3, 40, 40, 97])
    indices = torch.randint(50, (10, 20))[:, :10].flatten()
    assert_like_eager(F.embedding_bag, indices, floats(50, width), offsets, mode="mean", padding_idx=3)
    assert_like_eager(lambda ids, table: F.embedding_bag(ids[:, 3:], table), indices.view(5, 20), floats(50, width))


def test_group_norm_keeps_channels_last():
    assert_like_eager(F.group_norm, floats(2, 3, 3, 4).movedim(3, 1), 2, floats(4), floats(4))


@pytest.mark.parametrize("axis", [0, 1, 2, None])
def test_weight_norm(axis):
    module = nn.utils.parametrizations.weight_norm(nn.Conv1d(3, 4, 2), dim=axis)
    assert_module_like_eager(module, plainly, floats(2, 3, 5))


def test_spectral_norm():
    assert_module_like_eager(nn.utils.parametrizations.spectral_norm(nn.Linear(3, 4)), plainly, floats(2, 3))


BATCH_NORMS = {
    "legit": lambda *tensors: torch._native_batch_norm_legit(*tensors, True, 0.1, 1e-5),
    "functional": lambda *tensors: torch.ops.aten._native_batch_norm_legit_functional(*tensors, True, 0.1, 1e-5),
    "no_stats": lambda *tensors: torch._native_batch_norm_legit(*tensors[:3], True, 0.1, 1e-5),
    "no_training": lambda *tensors: torch._native_batch_norm_legit_no_training(*tensors, 0.1, 1e-5),
    "no_update": lambda *tensors: torch.ops.aten._batch_norm_no_update(*tensors, 0.1, 1e-5),
}


@pytest.mark.parametrize("form", BATCH_NORMS)
def test_forms_of_batch_norm(form):
    assert_like_eager(BATCH_NORMS[form], torch.randn(4, 3, 2), *torch.rand(4, 3).unbind())


def test_batch_norm_of_a_constant_channel_with_no_epsilon():
    x = torch.randn(4, 2)
    x[:, 0] = 3
    assert_like_eager(torch.native_batch_norm, x, None, None, None, None, True, 0.1, 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("spatial", [2, 3])
def test_fractional_windows_follow_the_samples(spatial, dtype):
    image = torch.randn(2, 3, *[7, 9, 23][-spatial:]).to(dtype).requires_grad_()
    function = getattr(torch.ops.aten, f"fractional_max_pool{spatial}d")
    assert_like_eager(function, image, [2, 3, 2][-spatial:], [1, 4, 13][-spatial:], torch.rand(2, 3, spatial).to(dtype))


@pytest.mark.parametrize("needs_grad", [False, True])
def test_max_pooling_of_a_transposed_signal(needs_grad):
    assert_like_eager(F.max_pool1d, torch.randn(2, 8, 3).mT.requires_grad_(needs_grad), 2)


def test_repeated_labels_count_twice_and_those_after_the_end_not_at_all():
    assert_like_eager(F.multilabel_margin_loss, floats(2, 4), torch.tensor([[2, 2, -1, 0], [-1, 1, 2, 3]]))


def test_bad_indices_are_rejected():
    assert_fails_like_eager(F.multi_margin_loss, floats(1, 3), torch.tensor([3]))
    assert_fails_like_eager(F.multilabel_margin_loss, floats(1, 2), torch.tensor([[0, 2]]))
    assert_fails_like_eager(F.max_unpool1d, floats(1, 2), torch.tensor([[0, 4]]), 2)
