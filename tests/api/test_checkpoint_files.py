"""`xm.save` and `utils.serialization`."""

import io
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import torch_xla.core.xla_model as xm
from torch_xla.utils import serialization

FORMATS = pytest.mark.parametrize(
    ("save", "load"), [(xm.save, torch.load), (serialization.save, serialization.load)], ids=["one_file", "many"]
)


def test_a_file_opens_in_plain_pytorch_with_its_views_and_types(device, tmp_path):
    weight = nn.Parameter(torch.arange(6.0, device=device).view(2, 3) * 2)
    xm.save({"weight": weight, "column": weight.detach()[:, 1]}, tmp_path / "file.pt")
    program = """
import sys, torch
sys.modules["torch_xla"] = None
weight, column = torch.load(sys.argv[1]).values()
column.add_(1)
print(type(weight).__name__, weight.device, weight.tolist())
"""
    output = subprocess.check_output([sys.executable, "-c", program, tmp_path / "file.pt"], text=True)
    assert output == "Parameter cpu [[0.0, 3.0, 4.0], [6.0, 9.0, 10.0]]\n"


def test_an_open_file_is_written_and_torch_save_is_left_as_it_was(device):
    for save, expected in (xm.save, "cpu"), (torch.save, "xla"):
        save(torch.ones(1, device=device), file := io.BytesIO())
        assert torch.load(io.BytesIO(file.getvalue())).device.type == expected


@FORMATS
def test_a_new_save_takes_the_place_of_the_old_through_a_link(save, load, device, tmp_path):
    (tmp_path / "latest").symlink_to(tmp_path / "real")
    for step in 1, 2:
        save({"step": step, "tensors": [torch.full((2,), step, device=device)] * (3 - step)}, tmp_path / "latest")
        if step == 1:
            (tmp_path / "real").chmod(0o600)
    loaded = load(tmp_path / "latest")
    assert (loaded["step"], [x.tolist() for x in loaded["tensors"]]) == (2, [[2, 2]])
    assert (tmp_path / "latest").is_symlink() and (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    assert len([file for file in tmp_path.rglob("*") if file.is_file()]) == (2 if save is xm.save else 4)


@FORMATS
def test_saves_to_one_path_at_once_leave_one_whole_checkpoint(save, load, tmp_path):
    with ThreadPoolExecutor(4) as writers:
        list(writers.map(lambda number: save([torch.tensor(number)] * 5, tmp_path / "shared"), range(12)))
    assert len({x.item() for x in load(tmp_path / "shared")}) == 1


class Fatal:
    def __reduce__(self):
        os.kill(os.getpid(), signal.SIGKILL)


@FORMATS
def test_a_kill_or_an_error_midway_leaves_the_earlier_checkpoint_whole(save, load, tmp_path):
    save([torch.zeros(2)], path := tmp_path / "checkpoint")
    if (child := os.fork()) == 0:
        try:
            save([torch.ones(2), Fatal()], path)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    with pytest.raises(Exception, match="pickle|local object"):
        save([torch.ones(2), lambda: None], path)
    assert load(path)[0].tolist() == [0, 0]


@FORMATS
def test_a_missing_folder_is_named(save, load, tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere does not exist"):
        save([], tmp_path / "nowhere" / "file")
