"""The values that each collective gives. Rank 1 runs its work at once, and the others as late as they can."""

import functools
import operator

import pytest
import torch
from launching import needs_xla, on_ranks
from torch import nn

import torch_xla
import torch_xla.core.functions as xf
import torch_xla.core.xla_model as xm
from torch_xla import debug, runtime
from torch_xla.debug import metrics

CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


def of_all(count, *shape, dtype=torch.float32):
    """What each rank has. These are small whole numbers, so sums are exact."""
    return torch.randint(-4, 5, (count, *shape), generator=torch.Generator().manual_seed(0)).to(dtype)


def computed(x):
    """The same values, as pending work in another layout."""
    return x.to("xla").transpose(0, -1).contiguous().transpose(0, -1) if x.dim() else x.to("xla")


class Expectations(list):
    def __call__(self, actual, expected):
        self.append((actual, expected))
        if runtime.global_ordinal() == 1:
            torch_xla.sync()

    def verify(self):
        assert self
        for number, (actual, expected) in enumerate(self):
            torch.testing.assert_close(actual.detach().cpu(), expected.detach(), msg=f"value {number}: {{}}".format)


@check
def all_reduce(rank, count, expect):
    x = of_all(count, 3, 5)
    for name, expected in ("sum", x.sum(0)), ("mul", x.prod(0)), ("min", x.amin(0)), ("max", x.amax(0)):
        expect(xm.all_reduce(name, computed(x[rank]), scale=0.5), expected / 2)
    for dtype in torch.bfloat16, torch.float64, torch.int16, torch.int64, torch.complex64:
        expect(xm.all_reduce("sum", computed(x[rank].to(dtype))), x.sum(0).to(dtype))
    for dtype in torch.bool, torch.int32:
        for name, combine in (xm.REDUCE_AND, operator.and_), (xm.REDUCE_OR, operator.or_):
            expect(xm.all_reduce(name, computed(x[rank].to(dtype))), functools.reduce(combine, x.to(dtype)))
    expect(xm.all_reduce("sum", torch.tensor(rank).to("xla")), torch.tensor(sum(range(count))))
    expect(xm.all_reduce("sum", torch.ones(0, 2).to("xla")), torch.ones(0, 2))


@check
def all_reduce_of_a_list(rank, count, expect):
    every = [of_all(count, 4, 3, 2, 2), of_all(count, 700, 1000), of_all(count, 5, dtype=torch.int64), of_all(count)]
    every += [of_all(count, 400, 1000 + extra) for extra in range(4)]
    tensors = [computed(x[rank]) * 2 for x in every]
    assert xm.all_reduce("sum", tensors) is tensors
    for tensor, x in zip(tensors, every, strict=True):
        expect(tensor, 2 * x.sum(0))


@check
def chained_repeated_and_unread_collectives(rank, count, expect):
    x = of_all(count, 6)
    own = computed(x[rank])
    xm.all_reduce("max", own)
    first, second = xm.all_reduce("sum", own), xm.all_reduce("sum", own)
    if rank == 0:
        del second
    expect(xm.all_reduce("sum", xm.all_reduce("sum", first)) + own, x.sum(0) * count**2 + x[rank])


@check
def all_gather(rank, count, expect):
    x = of_all(count, 2, 3)
    for dim in 0, -1:
        expect(xm.all_gather(computed(x[rank]), dim), torch.cat(list(x), dim))
    expect(xm.all_gather(computed(x[rank, 0, 0] > 0)), x[:, 0, 0] > 0)
    outputs = [torch.empty(2 * count, 3, device="xla")]
    xm.all_gather([computed(x[rank])], output=outputs, pin_layout=False)
    expect(outputs[0], x.flatten(0, 1))


@check
def reduce_scatter(rank, count, expect):
    x = of_all(count, 6, 12)
    for dim in 0, 1:
        expect(xm.reduce_scatter("sum", computed(x[rank]), 2.0, dim, count), 2 * x.sum(0).chunk(count, dim)[rank])


@check
def all_to_all(rank, count, expect):
    x = of_all(count, 6, 2, 12)
    for split, join in (0, 0), (0, 2), (-1, 1):
        expected = torch.cat([each.chunk(count, split)[rank] for each in x], join)
        expect(xm.all_to_all(computed(x[rank]), split, join, count), expected)


@check
def collective_permute(rank, count, expect):
    x = of_all(count, 4, 2)
    expect(xm.collective_permute(computed(x[rank]), [[i, (i + 1) % count] for i in range(count)]), x[rank - 1])
    expect(xm.collective_permute(computed(x[rank]), [[1, 0]]), x[1] if rank == 0 else torch.zeros(4, 2))
    expect(xm.collective_permute(computed(x[rank]), [[0, 0]]), x[0] if rank == 0 else torch.zeros(4, 2))


@check
def collective_broadcast(rank, count, expect):
    every = [of_all(count, 3, dtype=dtype) for dtype in (torch.float32, torch.uint8, torch.int64, torch.bool)]
    tensors = [computed(x[rank]) for x in every]
    xm.collective_broadcast(tensors, count - 1)
    for tensor, x in zip(tensors, every, strict=True):
        expect(tensor, x[-1])


@check
def send_and_recv(rank, count, expect):
    x = of_all(3, 5)
    if rank == 0:
        for part in x[:2]:
            xm.send(computed(part), channel_id=7)
        expect(xm.recv(torch.empty(5, device="xla"), 7), x[0] + x[1])
    elif rank == 1:
        first, second = (xm.recv(torch.empty(5, device="xla"), 7) for _ in range(2))
        expect(first, x[0])
        xm.send(first + second, 7)
    expect(xm.all_reduce("sum", computed(x[rank])), x[:count].sum(0))


@check
def groups(rank, count, expect):
    x = of_all(count, 2)
    split = [[count - 1, 0], *([rank] for rank in range(1, count - 1))]
    (members,) = (group for group in split if rank in group)
    expect(xm.all_reduce("sum", computed(x[rank]), groups=split), x[members].sum(0))
    expect(xm.all_gather(computed(x[rank]), groups=split), x[members].flatten())
    xm.collective_broadcast([own := computed(x[rank])], 0, split)
    expect(own, x[0 if 0 in members else rank])


@check
def on_the_host(rank, count, expect):
    expect(xm.all_reduce("sum", torch.ones(1, device="xla")), torch.tensor([float(count)]))
    assert xm.rendezvous("sizes", b"x" * rank) == [b"x" * each for each in range(count)]
    assert xm.rendezvous("nothing") == [b""] * count
    data = xm.mesh_reduce("objects", {"slice": slice(rank), "tensor": torch.tensor(rank).to("xla")}, list)
    assert [(each["slice"].stop, each["tensor"].is_cpu) for each in data] == [(each, True) for each in range(count)]
    assert xm.do_on_ordinals(lambda x: x.is_cpu, [torch.ones(1, device="xla")], [1]) is (True if rank == 1 else None)
    assert (xm.get_ordinal(), xm.get_local_ordinal(), xm.xrt_world_size()) == (rank, rank, count)
    assert (runtime.global_device_count(), runtime.host_index(), xm.is_master_ordinal()) == (count, 0, rank == 0)


@check
def gradients(rank, count, expect):
    x = of_all(count, 3, 2) + torch.arange(count)[:, None, None] / 8 + 1 / 16
    for name, function in ("sum", torch.sum), ("mul", torch.prod), ("max", torch.amax):
        own, whole = computed(x[rank]).requires_grad_(), x.clone().requires_grad_()
        xf.all_reduce(name, own, 2.0).square().sum().backward()
        (2 * function(whole, 0)).square().sum().backward()
        expect(own.grad, whole.grad[rank])
    own = computed(x[rank]).requires_grad_()
    (xf.all_gather(own, 1) * torch.arange(2 * count).to("xla")).sum().backward()
    expect(own.grad, torch.arange(2.0 * rank, 2 * rank + 2).expand(3, 2))


@check
def sync_batch_norm(rank, count, expect):
    batches = [of_all(count, 2 + each, 3, 4)[each] + 100 for each in range(count)]
    ours, theirs = xf.SyncBatchNorm(3).to("xla"), nn.BatchNorm1d(3).double()
    own, whole = computed(batches[rank]).requires_grad_(), torch.cat(batches).double().requires_grad_()
    output, expected = ours(own), theirs(whole)
    for result in output, expected:
        result.sin().sum().backward()
    sizes = [len(batch) for batch in batches]
    expect(output, expected.split(sizes)[rank].float())
    expect(own.grad, whole.grad.split(sizes)[rank].float())
    expect(xm.all_reduce("sum", ours.weight.grad) / 100, theirs.weight.grad.float() / 100)
    expect(ours.running_var, theirs.running_var.float())


def run_checks(rank, count, names):
    for name in names:
        CHECKS[name](rank, count, expectations := Expectations())
        expectations.verify()


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("name", CHECKS)
def test_processes(name, count):
    on_ranks(run_checks, count, [name])


@pytest.mark.parametrize("count", [2, 3])
def test_threads(count):
    on_ranks(run_checks, count, list(CHECKS), threads=True)


def run_checks_in_the_client(rank, count):
    run_checks(rank, count, CHECKS)
    assert metrics.counter_value("ClientCollectives") > 40


@needs_xla
@pytest.mark.parametrize("count", [2, 3])
def test_threads_on_the_devices_of_one_pjrt_client(count):
    on_ranks(run_checks_in_the_client, count, threads=True, PJRT_DEVICE="CPU_XLA")


@needs_xla
def test_processes_with_a_pjrt_client_each():
    on_ranks(run_checks, 2, list(CHECKS), PJRT_DEVICE="CPU_XLA")


@pytest.mark.parametrize("name", ["all_reduce", "all_gather", "all_to_all", "collective_broadcast", "gradients"])
def test_a_rank_that_is_alone(name):
    run_checks(0, 1, [name])


def send_far_ahead(rank, count):
    numbers = torch.arange(3000)
    if rank == 0:
        for number in numbers:
            xm.send(number, 0)
    else:
        xm.recv(numbers[0].clone(), 0)
    xm.rendezvous("all are sent")
    assert rank == 0 or [xm.recv(torch.tensor(0), 0).item() for _ in numbers[1:]] == numbers[1:].tolist()


def test_a_sender_may_be_far_ahead_and_may_return_first():
    on_ranks(send_far_ahead, 2)


def show_pending_work(rank, count):
    total = xm.all_reduce("max", torch.ones(2).to("xla"))
    for form, word in ("text", "exchange"), ("stablehlo", "stablehlo.all_reduce"), ("dot", "exchange"):
        assert word in debug.pending_graph(format=form)
    assert total.tolist() == [1, 1]


def test_a_pending_collective_can_be_shown():
    on_ranks(show_pending_work, 2, PT_XLA_DEBUG="1")


def train_wide_layers(rank, count):
    model = nn.Sequential(*(nn.Linear(768, 768, bias=False) for _ in range(3))).to("xla")
    optimizer, x = torch.optim.SGD(model.parameters(), lr=0.1), torch.ones(64, 768).to("xla")
    for _ in range(2):
        metrics.clear_all()
        with torch.profiler.profile() as profile:
            optimizer.zero_grad()
            model(x).square().mean().backward()
            xm.optimizer_step(optimizer, barrier=True)
    assert metrics.metric_data("ExecuteTime")[0] == 1
    start = max(event.time_range.start for event in profile.events() if event.name.startswith("aten::"))
    kernels = sorted(
        (event for event in profile.events() if event.time_range.start > start),
        key=lambda event: event.time_range.start,
    )
    work = [
        "exchange" if "mm" not in event.name else "product"
        for event in kernels
        if "mm" in event.name or event.name.endswith("exchange")
    ]
    assert "product" in work[work.index("exchange") :], [event.name for event in kernels]


def test_a_step_is_one_graph_in_which_buckets_leave_during_the_backward_pass():
    on_ranks(train_wide_layers, 2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda x: xm.all_gather(x, 3),
            IndexError,
            r"all_gather: dim 3 is out of range for a tensor of shape \[8, 16\]",
        ),
        (lambda x: xm.all_reduce("mean", x), ValueError, "but got 'mean'"),
        (lambda x: xm.all_reduce("and", x), TypeError, "'and' cannot take a tensor of type Float"),
        (lambda x: xm.all_reduce("sum", x, groups=[[0, 1]]), ValueError, "each rank from 0 to 0 once"),
        (lambda x: xm.reduce_scatter("sum", x, 1, 0, 2), ValueError, "shard_count must be the number of ranks"),
        (lambda x: xm.collective_permute(x, [[0, 1]]), ValueError, "there is no rank 1"),
        (lambda x: xm.collective_broadcast([x], 1), ValueError, "there is no rank 1"),
        (lambda x: xm.all_gather(x, output=x[0]), ValueError, r"an output of shape \[8, 16\]"),
        (lambda x: xm.send(x, 0), RuntimeError, "this one is alone"),
    ],
)
def test_bad_arguments_are_named(call, error, message, device):
    with pytest.raises(error, match=message):
        call(torch.ones(8, 16, device=device))
