"""How ranks start, and the examples that use them."""

import ast
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch
import transformers
from launching import SECONDS_ALLOWED, fork, fresh, on_ranks

import bert_multiple_choice
import mnist_ranks
import split_weight
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.distributed.xla_multiprocessing as xmp
from torch_xla import runtime
from torch_xla.distributed.data_parallel import DataParallel


def test_one_process_runs_in_place():
    calls = []
    assert xmp.spawn(lambda *args: calls.append(args), ("word",)) is None
    torch_xla.launch(lambda rank: calls.append(rank), debug_single_process=True)
    assert calls == [(0, "word"), 0]


def leave_a_note(rank, folder):
    (folder / str(rank)).write_text(repr((runtime.world_size(), torch_xla.device_count(), torch.get_num_threads())))


def launch_on_all_devices(folder):
    torch.set_num_threads(7)
    launch = xmp.spawn(leave_a_note, (folder,), join=False, start_method="fork")
    assert len(launch.pids()) == 3 and launch.join()


def test_each_device_gets_a_process_and_a_share_of_the_cores(tmp_path):
    fresh(launch_on_all_devices, tmp_path, CPU_NUM_DEVICES="3")
    assert [ast.literal_eval((tmp_path / str(rank)).read_text()) for rank in range(3)] == [(3, 1, 2)] * 3


def listening_addresses(pid):
    sockets = {os.readlink(file) for file in Path(f"/proc/{pid}/fd").iterdir() if file.is_symlink()}
    rows = [
        line.split()
        for name in ("tcp", "tcp6")
        for file in Path("/proc/net").glob(name)
        for line in file.read_text().splitlines()[1:]
    ]
    return {row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}


def check_addresses(rank, count):
    torch.distributed.init_process_group("xla")
    torch.distributed.new_group(backend="gloo")
    assert listening_addresses(os.getpid()) | listening_addresses(os.getppid()) == {"0100007F"}


def test_a_local_launch_listens_on_loopback_only():
    on_ranks(check_addresses, 2)


def test_an_executor_at_module_level_serialises_ranks_that_were_spawned(tmp_path):
    program = """
        import time
        import torch
        import torch_xla.distributed.xla_multiprocessing as xmp

        EXECUTOR = xmp.MpSerialExecutor()
        MODEL = xmp.MpModelWrapper(torch.nn.Linear(2, 2))

        def speak():
            print("in", flush=True)
            time.sleep(0.3)
            print("out", MODEL.to("xla").weight.device, flush=True)

        def main(rank):
            EXECUTOR.run(speak)

        if __name__ == "__main__":
            xmp.spawn(main, nprocs=2)
    """
    (script := tmp_path / "program.py").write_text(textwrap.dedent(program))
    output = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=SECONDS_ALLOWED)
    assert (output.stdout, output.stderr, output.returncode) == ("in\nout xla:0\n" * 2, "", 0)


def save_without_waiting(rank, count, folder):
    total = xm.all_reduce("sum", torch.ones(1, device="xla") * rank)
    if rank == 0:
        xm.save(total, folder / "alone")
    xm.save(total + rank, folder / f"from {rank}")


def test_only_the_first_rank_saves_and_it_may_be_the_only_one_to_ask(tmp_path):
    on_ranks(save_without_waiting, 3, tmp_path)
    assert {file.name: torch.load(file).item() for file in tmp_path.iterdir()} == {"alone": 3, "from 0": 3}


def call_twice():
    def loop(model, batches, device, context):
        context.calls = context.getattr_or("calls", int) + 1
        assert model.weight.device == device == torch_xla.device()
        return context.calls, xm.get_ordinal(), [batch.item() for batch in batches]

    parallel = DataParallel(lambda: torch.nn.Linear(1, 1), ["xla:2", "xla:0"])
    assert parallel.models[0].weight.item() == parallel.models[1].weight.item()
    parallel(loop, [])
    return parallel(loop, torch.arange(5))


def test_threads_get_their_own_batches_and_keep_their_context():
    assert fresh(call_twice, CPU_NUM_DEVICES="3") == [(2, 0, [0, 2]), (2, 1, [1, 3])]


def test_with_no_devices_the_loop_runs_in_plain_pytorch():
    results = DataParallel(torch.nn.Identity(), [])(lambda model, batches, device, _: (list(batches), device.type), [4])
    assert results == [([4], "cpu")]


@pytest.mark.parametrize(("ranks", "batch_norm"), [(2, "--batch-norm"), (4, "--no-batch-norm")])
@pytest.mark.parametrize("way", ["spawn", "ddp", "threads"])
def test_mnist_keeps_the_ranks_together(way, ranks, batch_norm):
    words = ["--way", way, "--steps", "4", "--start-method", "fork", batch_norm]
    fresh(mnist_ranks.main, words, CPU_NUM_DEVICES=str(ranks))


@pytest.fixture
def two_hosts():
    """Network namespaces, each with a link called `wire` to the other and no way out."""
    names = [f"lazuli{os.getpid()}-{host}" for host in range(2)]

    def ip(text):
        return subprocess.run(["ip", *text.split()], capture_output=True)

    try:
        if not shutil.which("ip") or any(ip(f"netns add {name}").returncode for name in names):
            pytest.skip("making network namespaces takes iproute2, and root")
        ip(f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}").check_returncode()
        for host, name in enumerate(names):
            for command in f"address add 192.0.2.{host + 1}/24 dev wire", "link set wire up", "link set lo up":
                ip(f"-n {name} {command}").check_returncode()
        yield names
    finally:
        for name in names if shutil.which("ip") else []:
            ip(f"netns delete {name}")


def test_mnist_on_two_hosts_through_torchrun(two_hosts):
    def start(host, name):
        torchrun = f"-m torch.distributed.run --nnodes 2 --node-rank {host} --master-addr 192.0.2.1".split()
        command = [
            "ip",
            "netns",
            "exec",
            name,
            sys.executable,
            *torchrun,
            mnist_ranks.__file__,
            "--steps",
            "4",
            "--no-batch-norm",
        ]
        return subprocess.Popen(
            command, env=os.environ | {"GLOO_SOCKET_IFNAME": "wire"}, stdout=subprocess.PIPE, text=True
        )

    hosts = [start(*each) for each in enumerate(two_hosts)]
    try:
        outputs = [host.communicate(timeout=SECONDS_ALLOWED)[0] for host in hosts]
    finally:
        for host in hosts:
            host.terminate()
    assert [host.returncode for host in hosts] == [0, 0]
    assert "all 2 ranks are identical" in outputs[0] and "one eager process" in outputs[0]


def multiply(rank, count):
    split_weight.multiply(rank)


def test_a_weight_that_is_split_among_ranks():
    fresh(fork, multiply, 3)


def test_bert_learns_to_choose_on_two_devices(tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "she", "sings", "melts"]
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(words), initializer_range=0.3, **sizes)
    transformers.BertModel(config).save_pretrained(tmp_path)
    (tmp_path / "vocab.txt").write_text("\n".join(words))
    rows = [["she", *("sings" if each == row % 4 else "melts" for each in range(4)), str(row % 4)] for row in range(32)]
    header = ["\ufeffStartPhrase ", *bert_multiple_choice.ENDINGS, "label"]
    (questions := tmp_path / "questions.csv").write_text("\r\n".join(", ".join(row) for row in [header, *rows]))
    options = ["--model", tmp_path, "--length", "6", "--learning-rate", "0.02", "--output", tmp_path / "weights.pt"]
    losses = fresh(bert_multiple_choice.main, list(map(str, [questions, *options])), CPU_NUM_DEVICES="2")
    assert losses[-1] < losses[0] / 2
    assert torch.load(tmp_path / "weights.pt")["classifier.weight"].is_cpu
