"""Attention, and the modules of `torch.nn` that are built on it."""

import math
import os

import pytest
import torch
import torch.nn.functional as F
from eager import assert_fails_like_eager, assert_like_eager
from layers import assert_module_like_eager, in_inference, plainly
from torch import nn

import torch_xla
from torch_xla.debug import metrics

PADDING = torch.tensor([[False] * 5, [False, False, True, True, True]])
CAUSAL = torch.ones(5, 5, dtype=torch.bool).triu(1)


def heads(count, length, width=8):
    """As a projection leaves them: the heads lie inside the positions."""
    return torch.randn(2, length, count, width).transpose(1, 2).requires_grad_()


def mask_with_an_empty_row(dtype, queries=5, keys=7):
    mask = torch.rand(2, 1, queries, keys) < 0.7
    mask[0, :, 2] = False
    return mask if dtype == torch.bool else torch.randn(mask.shape).masked_fill(~mask, -math.inf)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("mask_type", [None, torch.bool, torch.float32], ids=str)
def test_masks_and_causality(mask_type, causal):
    mask = mask_type and mask_with_an_empty_row(mask_type)
    assert_like_eager(F.scaled_dot_product_attention, heads(4, 5), heads(4, 7), heads(4, 7), mask, is_causal=causal)


@pytest.mark.parametrize("value_width", [8, 3])
def test_grouped_queries(value_width):
    query, key, value = heads(4, 5), heads(2, 7), heads(2, 7, value_width)
    assert_like_eager(F.scaled_dot_product_attention, query, key, value, scale=-0.3, enable_gqa=True)


@pytest.mark.parametrize(
    ("queries", "keys", "mask_type", "causal", "dtype"),
    [
        (512, 512, None, True, torch.float32),
        (530, 700, None, False, torch.float32),
        (700, 513, torch.bool, True, torch.float32),
        (513, 600, torch.float32, True, torch.float32),
        (520, 512, torch.bool, False, torch.float64),
        (600, 600, None, True, torch.bfloat16),
    ],
    ids=str,
)
def test_long_sequences(queries, keys, mask_type, causal, dtype):
    mask = mask_type and mask_with_an_empty_row(mask_type, queries, keys)
    operands = [x.detach().to(dtype).requires_grad_() for x in (heads(4, queries), heads(2, keys), heads(2, keys))]
    assert_like_eager(F.scaled_dot_product_attention, *operands, mask, is_causal=causal, scale=0.3, enable_gqa=True)


@pytest.mark.skipif(os.environ.get("PJRT_DEVICE") != "CPU", reason="XLA orders the work itself")
def test_a_long_sequence_never_holds_all_its_scores(device):
    length = 4096
    x = torch.randn(1, 1, length, 8).to(device).requires_grad_()
    F.scaled_dot_product_attention(x, x, x).square().sum().backward()
    torch_xla.sync()
    assert metrics.metric_data("ArenaBytes")[1] < length * length * x.itemsize / 3


def test_a_query_shared_by_the_batch_and_a_learnt_bias():
    query = torch.randn(1, 4, 5, 8).expand(2, -1, -1, -1).requires_grad_()
    for bias in None, torch.randn(4, 5, 7, requires_grad=True):
        assert_like_eager(F.scaled_dot_product_attention, query, heads(4, 7), heads(4, 7), bias)


def test_the_result_is_no_view():
    assert_like_eager(lambda x: F.scaled_dot_product_attention(x, x, x).detach_(), heads(2, 3))


def test_heads_that_do_not_divide_are_rejected():
    assert_fails_like_eager(F.scaled_dot_product_attention, heads(4, 5), heads(3, 7), heads(3, 7), enable_gqa=True)


@pytest.mark.parametrize("run", [plainly, in_inference])
@pytest.mark.parametrize(
    "options", [{}, {"key_padding_mask": PADDING, "need_weights": False}, {"attn_mask": CAUSAL}], ids=list("abc")
)
def test_multihead_attention(run, options):
    module = nn.MultiheadAttention(8, 2, batch_first=True).eval()
    assert_module_like_eager(
        module, lambda attend, x, **kwargs: run(attend, x, x, x, **kwargs), torch.randn(2, 5, 8), **options
    )


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("run", [plainly, in_inference])
@pytest.mark.parametrize("padding", [PADDING, PADDING.flip(1)], ids=["trailing", "leading"])
def test_transformer(run, padding):
    module = nn.Transformer(8, 2, 1, 1, 16, dropout=0, batch_first=True).train(run is plainly)
    source, target = torch.randn(2, 2, 5, 8)
    assert_module_like_eager(module, run, source, target, tgt_mask=CAUSAL, src_key_padding_mask=padding)


def test_the_op_for_a_whole_encoder_layer():
    def layer(x, *weights):
        return torch._transformer_encoder_layer_fwd(x, 4, 2, *weights[:4], True, False, 1e-5, *weights[4:])

    shapes = [(2, 3, 4), (12, 4), 12, (4, 4), 4, 4, 4, 4, 4, (8, 4), 8, (4, 8), 4]
    assert_like_eager(layer, *map(torch.randn, shapes))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_the_patched_modules_can_still_be_scripted():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True), 1)
    x = torch.randn(2, 5, 8)
    torch.testing.assert_close(torch.jit.script(encoder)(x), encoder(x))
