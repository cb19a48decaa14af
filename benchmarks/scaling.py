"""Checks what must not grow: memory over many steps and many shapes, planning for each op, and the cost of no sync."""

import argparse
import itertools
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn

import torch_xla
from benchmarks.workloads import WORKLOADS
from torch_xla.debug import metrics

REPORTS = 5


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def total(metric: str) -> float:
    data = metrics.metric_data(metric)
    return data[1] / 1e9 if data else 0.0


def watch_memory(noun: str, count: int, work: Callable[[int], object]) -> None:
    """Prints the process's memory after each fifth of `work(0)` to `work(count - 1)`."""
    metrics.clear_all()
    for index in range(count):
        work(index)
        if (index + 1) * REPORTS // count > index * REPORTS // count:
            graphs, kernels = (metrics.counter_value(name) or 0 for name in ("UncachedCompile", "CompiledKernels"))
            print(f"{index + 1:8} {noun}: {resident_megabytes():7.1f} MB, {graphs} graphs, {kernels} kernels")


def steps(count: int) -> None:
    """Trains a tiny model with a falling learning rate, and never syncs."""
    model, batches = nn.Linear(8, 4).to("xla"), torch.randn(100, 16, 8).to("xla")
    optimizer = torch.optim.Adam(model.parameters())

    def step(index: int) -> None:
        optimizer.param_groups[0]["lr"] = 1 / (index + 100)
        optimizer.zero_grad()
        model(batches[index % len(batches)]).square().mean().backward()
        optimizer.step()

    watch_memory("steps", count, step)


def shapes(count: int) -> None:
    """Trains a small model on a batch of a new size each time, with enough ops to fill every cache."""
    model = nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 8), nn.Tanh(), nn.Linear(8, 4))
    model.to("xla")
    sizes = (torch.randperm(count) + 2).tolist()  # In no order, or the tensors themselves would keep growing.

    def step(index: int) -> None:
        model.zero_grad()
        model(torch.ones(sizes[index], 8).to("xla")).log_softmax(1).square().mean().backward()
        torch_xla.sync()

    watch_memory("shapes", count, step)


def planning(turns: int) -> None:
    """Plans the forward and backward passes of a recurrence as one graph, and then of one ten times as long."""

    def seconds_to_plan(turns: int) -> float:
        weight, state = torch.eye(32).to("xla").requires_grad_(), torch.ones(32, 32).to("xla")
        with torch_xla.compile(full_graph=True):
            metrics.clear_all()
            for _ in range(turns):
                state = (state @ weight + state).tanh()
            state.sum().backward()
        return total("CompileTime") - total("KernelCompileTime")

    seconds_to_plan(3)
    # One turn more makes another graph, which the cache does not have.
    rounds = [(seconds_to_plan(turns + extra), seconds_to_plan(10 * turns + extra)) for extra in range(5)]
    short, long = map(statistics.median, zip(*rounds, strict=True))
    print(f"{turns} turns: {short:.3f} s; {10 * turns} turns: {long:.3f} s; ratio {long / short:.1f}")


def recording(calls: int) -> None:
    """Times the recording of tiny ops that have been seen before, beside eager's running of them."""
    ops: dict[str, Callable[[torch.Tensor], object]] = {
        "x * x": lambda x: x * x,
        "x + 2": lambda x: x + 2,
        "x @ x": lambda x: x @ x,
        "x.relu_()": torch.Tensor.relu_,
        "x.sum(1)": lambda x: x.sum(1),
        "x.t()": torch.Tensor.t,
    }

    def microseconds(op: Callable[[torch.Tensor], object], device: str) -> float:
        x = torch.ones(2, 2, device=device)
        with torch_xla.compile(full_graph=True):
            start = time.perf_counter()
            for _ in range(calls):
                op(x)
            return (time.perf_counter() - start) / calls * 1e6

    for name, op in ops.items():
        rounds = [(microseconds(op, "xla"), microseconds(op, "cpu")) for _ in range(9)]
        ours, eager = map(min, zip(*rounds, strict=True))
        print(f"{name}: {ours:.2f} us, against eager's {eager:.2f}; ratio {ours / eager:.2f}")


def habits(name: str, rounds: int) -> None:
    """Times a workload that syncs at each step, one that never does, and one that reads each step's result."""
    step = WORKLOADS[name]("xla", lambda function: function)
    endings: dict[str, Callable[[Any], object]] = {
        "sync": lambda _: torch_xla.sync(),
        "no sync": lambda _: None,
        "read": torch.Tensor.cpu,
    }
    times: dict[str, list[float]] = {habit: [] for habit in endings}
    for _ in range(1 + rounds):
        for habit, end in endings.items():
            start = time.perf_counter()
            for _ in range(8):
                end(step())
            torch_xla.sync(wait=True)
            times[habit].append((time.perf_counter() - start) / 8)
    print(f"{name}: " + "; ".join(f"{habit} {min(seconds[1:]) * 1e3:.2f} ms" for habit, seconds in times.items()))


def lengths(count: int) -> None:
    """Times GPT-2's `generate()` and BERT's training at lengths never seen before, after one call at another."""
    from transformers import BertConfig, BertForSequenceClassification, GPT2Config, GPT2LMHeadModel

    def generator(device: str) -> Callable[[int], Any]:
        model = GPT2LMHeadModel(GPT2Config(n_layer=6)).to(device).eval()

        def generate(index: int) -> Any:
            prompt = torch.randint(50000, (1, 16 + 24 * index)).to(device)
            mask = torch.ones_like(prompt)
            return model.generate(prompt, attention_mask=mask, min_new_tokens=24, max_new_tokens=24, pad_token_id=0)

        return generate

    def trainer(device: str) -> Callable[[int], Any]:
        model = BertForSequenceClassification(BertConfig()).to(device)
        optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5)

        def step(index: int) -> Any:
            optimizer.zero_grad()
            tokens, labels = torch.randint(30000, (4, 40 + 3 * index)), torch.randint(2, (4,))
            loss = model(tokens.to(device), labels=labels.to(device)).loss
            loss.backward()
            optimizer.step()
            return loss

        return step

    for (name, build), device in itertools.product({"GPT-2": generator, "BERT": trainer}.items(), ("cpu", "xla")):
        call, seconds = build(device), []
        call(0).cpu()
        metrics.clear_all()
        for index in range(1, count + 1):
            start = time.perf_counter()
            call(index).cpu()
            seconds.append(f"{time.perf_counter() - start:.2f}")
        print(f"{name} on {device}: {', '.join(seconds)} s, with {total('CompileTime'):.2f} s of compiling in all")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more, but got {text}")
    return int(text)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    commands = parser.add_subparsers(required=True)
    for run, size, default in (
        (steps, "count", 100_000),
        (shapes, "count", 10_000),
        (planning, "turns", 1000),
        (recording, "calls", 500),
        (habits, "rounds", 7),
        (lengths, "count", 6),
    ):
        command = commands.add_parser(run.__name__, help=run.__doc__)
        command.add_argument(f"--{size}", type=positive, default=default, help="default: %(default)s")
        command.set_defaults(run=run)
    commands.choices["habits"].add_argument("name", type=str.lower, choices=WORKLOADS)
    arguments = vars(parser.parse_args(words))
    torch.manual_seed(0)
    arguments.pop("run")(**arguments)


if __name__ == "__main__":
    main()
