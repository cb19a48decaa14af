"""No failure of one rank leaves another hanging, or loses its weights."""

import multiprocessing
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from launching import fork, fresh, needs_xla, on_ranks
from torch import nn
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException

import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.distributed.xla_multiprocessing as xmp

KINDS = pytest.mark.parametrize("threads", [False, True], ids=["processes", "threads"])


def total(size=2):
    return xm.all_reduce("sum", torch.ones(size, device="xla")).tolist()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def assert_all_end(folder, count):
    pids = [int(file.name) for file in folder.iterdir()]
    assert len(pids) == count
    deadline = time.monotonic() + 30
    while any(map(is_running, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def fail_among_stubborn_ranks(rank, count, folder, how):
    signal.signal(signal.SIGTERM, signal.SIG_IGN if how == "raise" else signal.SIG_DFL)
    for pid in os.getpid(), subprocess.Popen(["sleep", "600"]).pid:
        (folder / str(pid)).touch()
    xm.rendezvous("all have started")
    if rank == 0:
        total()
    elif rank == 2:
        time.sleep(600)
    elif how == "raise":
        raise KeyError("the cause")
    elif how == "exit":
        os._exit(7)
    else:
        os.kill(os.getppid() if how == "kill the parent" else os.getpid(), signal.SIGKILL)
        time.sleep(600)


@pytest.mark.parametrize(
    ("how", "error", "message"),
    [
        ("raise", ProcessRaisedException, r"(?s)Rank 1 raised.*in fail_among_stubborn_ranks.*KeyError: 'the cause'"),
        ("kill", ProcessExitedException, "Rank 1 was killed by signal 9"),
        ("exit", ProcessExitedException, "Rank 1 exited with status 7"),
        ("kill the parent", RuntimeError, "terminated abruptly"),
    ],
)
def test_a_failed_launch_names_the_rank_and_leaves_no_process(how, error, message, tmp_path):
    with pytest.raises(error, match=message):
        on_ranks(fail_among_stubborn_ranks, 3, tmp_path, how)
    assert_all_end(tmp_path, 6)


def raise_in_one_thread(rank, count):
    if rank == 1:
        raise KeyError("the cause")
    total()


def test_an_exception_in_one_thread_reaches_the_caller():
    with pytest.raises(KeyError, match="the cause"):
        on_ranks(raise_in_one_thread, 3, threads=True)


def disagree(rank, count, how):
    with pytest.raises(RuntimeError, match=r"the ranks disagree.*a sum of f32\[2\]"):
        total() if rank == 0 else total(3) if how == "size" else xm.rendezvous("elsewhere")
    with pytest.raises(RuntimeError, match="the ranks disagree"):
        total()


@KINDS
@pytest.mark.parametrize("how", ["size", "kind"])
def test_ranks_that_disagree_are_all_told(how, threads):
    on_ranks(disagree, 2, how, threads=threads)


def send_another_shape(rank, count):
    xm.send(torch.ones(3, device="xla"), 0) if rank == 0 else xm.recv(torch.ones(2, device="xla"), 0).tolist()


def test_a_message_of_another_shape_is_refused():
    with pytest.raises(ProcessRaisedException, match=r"disagree.*f32\[2\].*f32\[3\]"):
        on_ranks(send_another_shape, 2)


def keep_away(rank, count, folder):
    if rank == 1:
        while not (folder / "told").exists():
            time.sleep(0.05)
        return
    with pytest.raises(RuntimeError, match=r"rank 0 waited 2 s for a sum of f32\[2\], and another rank never came"):
        total()
    (folder / "told").touch()


@KINDS
def test_a_collective_that_never_comes_times_out(threads, tmp_path):
    on_ranks(keep_away, 2, tmp_path, threads=threads, LAZULI_COLLECTIVE_TIMEOUT="2")


def return_early(rank, count):
    if rank == 0:
        total()


@KINDS
def test_a_rank_that_has_returned_is_missed_at_once(threads):
    with pytest.raises(
        Exception, match="rank 1 left the group before a sum of f32.2.: it had come to its end|lost touch"
    ):
        on_ranks(return_early, 2, threads=threads)


def meet_a_bad_label(rank, count):
    model = nn.Linear(3, 2).to("xla")
    xm.broadcast_master_param(model)
    before, optimizer = model.weight.cpu(), torch.optim.SGD(model.parameters(), lr=1)
    with pytest.raises((IndexError, RuntimeError), match="out of bounds"):
        F.cross_entropy(model(torch.ones(1, 3).to("xla")), torch.tensor([5 * rank]).to("xla")).backward()
        xm.optimizer_step(optimizer, barrier=True)
    assert torch.equal(model.weight.cpu(), before)


@KINDS
def test_a_step_that_fails_on_one_rank_changes_no_weight_on_any(threads):
    on_ranks(meet_a_bad_label, 2, threads=threads)


def interrupt_a_wait(rank, count, folder):
    if rank == 1:
        while not (folder / "interrupted").exists():
            time.sleep(0.05)
        return
    kept = torch.ones(2).to("xla")
    xm.all_reduce("sum", [kept])
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        torch_xla.sync()
    with pytest.raises(RuntimeError, match="left the group: it was interrupted"):
        torch_xla.sync()
    assert kept.tolist() == [1, 1]
    (folder / "interrupted").touch()


def test_ctrl_c_ends_a_wait_for_other_ranks(tmp_path):
    on_ranks(interrupt_a_wait, 2, tmp_path)


def work_on_threads(rank=0, count=1):
    torch.set_num_threads(2)
    x = torch.ones(1 << 20)
    assert (x * 2).sum() == (x.to("xla") * 2).sum().item() == 2 << 20


def fork_after_work():
    work_on_threads()
    fork(work_on_threads, 2)


def test_a_fork_works_after_the_parent_has_used_its_threads_and_the_cpu_device():
    fresh(fork_after_work)


@needs_xla
def test_a_child_that_cannot_use_an_inherited_plugin_says_so():
    with pytest.raises(ProcessRaisedException, match="cannot be used in a process that was forked"):
        fresh(fork_after_work, PJRT_DEVICE="CPU_XLA")


def try_a_collective():
    with pytest.raises(RuntimeError, match="forked from a rank cannot take part"):
        total()


def fork_from_a_rank(rank, count):
    child = multiprocessing.get_context("fork").Process(target=try_a_collective)
    child.start()
    child.join()
    assert (child.exitcode, total()) == (0, [2, 2])


def test_a_child_of_a_rank_is_refused_and_does_the_rank_no_harm():
    on_ranks(fork_from_a_rank, 2)


@pytest.mark.parametrize("nprocs", [0, -1, 2.5, 10**6])
def test_a_bad_number_of_processes_is_refused(nprocs):
    with pytest.raises(ValueError, match="nprocs must be"):
        xmp.spawn(print, nprocs=nprocs)
