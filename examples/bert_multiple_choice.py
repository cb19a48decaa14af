"""Fine-tunes BERT to choose the ending of a sentence, with a thread for each device.

    CPU_NUM_DEVICES=2 python examples/bert_multiple_choice.py train.csv

The file has the columns of the SWAG dataset: startphrase, ending0 to ending3, and label.
"""

import argparse
import csv
import statistics
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import torch_xla.core.xla_model as xm
from torch_xla.distributed.data_parallel import Context, DataParallel

ENDINGS = [f"ending{number}" for number in range(4)]
INPUTS = ["input_ids", "attention_mask", "token_type_ids"]


def read_questions(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file, restval="", skipinitialspace=True)
        reader.fieldnames = [name.strip().lower() for name in reader.fieldnames or []]
        if missing := [name for name in ("startphrase", *ENDINGS, "label") if name not in reader.fieldnames]:
            raise ValueError(f"it has no column {', '.join(missing)}")
        questions = []
        for row in reader:
            if row["label"].strip() not in {"0", "1", "2", "3"}:
                raise ValueError(f"line {reader.line_num} has the label {row['label']!r}, not one from 0 to 3")
            questions.append(row)
    return questions


def encode(questions: list[dict[str, str]], tokenizer: Any, length: int) -> TensorDataset:
    starts = [question["startphrase"] for question in questions for _ in ENDINGS]
    endings = [question[name] for question in questions for name in ENDINGS]
    tokens = tokenizer(starts, endings, max_length=length, padding="max_length", truncation=True, return_tensors="pt")
    labels = torch.tensor([int(question["label"]) for question in questions])
    return TensorDataset(*(tokens[name].view(len(questions), len(ENDINGS), length) for name in INPUTS), labels)


def train_epoch(model: nn.Module, batches: Iterable[Any], context: Context, learning_rate: float) -> float:
    """Returns this device's mean loss."""
    optimizer = context.getattr_or("optimizer", lambda: torch.optim.AdamW(model.parameters(), lr=learning_rate))
    model.train()
    losses = []
    for *inputs, labels in batches:
        optimizer.zero_grad()
        loss = model(**dict(zip(INPUTS, inputs, strict=True)), labels=labels).loss
        loss.backward()
        xm.optimizer_step(optimizer)
        losses.append(loss.detach())
    return statistics.fmean(loss.item() for loss in losses)


def main(words: list[str] | None = None) -> list[float]:
    """Returns each epoch's loss."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--model", default="google-bert/bert-base-uncased", help="a name or a folder (%(default)s)")
    parser.add_argument("--epochs", type=int, default=3, help="default: 3")
    parser.add_argument("--batch", type=int, default=4, help="questions for each device (default: 4)")
    parser.add_argument("--length", type=int, default=64, help="tokens (default: 64)")
    parser.add_argument("--learning-rate", type=float, default=2e-5, help="default: 2e-5")
    parser.add_argument("--output", type=Path, help="a file for the weights")
    arguments = parser.parse_args(words)
    try:
        questions = read_questions(arguments.questions)
    except (OSError, ValueError, csv.Error) as error:
        sys.exit(f"Cannot read {arguments.questions}: {error}")

    torch.manual_seed(0)
    # The kernels that Transformers would fetch are for other devices.
    parallel = DataParallel(transformers.BertForMultipleChoice.from_pretrained(arguments.model, use_kernels=False))
    if len(questions) < arguments.batch * len(parallel.devices):
        sys.exit(f"{arguments.questions} has {len(questions)} questions, which is not a batch for each device")
    data = encode(questions, transformers.AutoTokenizer.from_pretrained(arguments.model), arguments.length)
    loader = DataLoader(data, arguments.batch, shuffle=True, drop_last=True)
    losses = []
    for epoch in range(1, arguments.epochs + 1):
        each = parallel(
            lambda model, batches, _, context: train_epoch(model, batches, context, arguments.learning_rate), loader
        )
        losses.append(statistics.fmean(each))
        print(f"epoch {epoch}: loss {losses[-1]:.4f} on {len(each)} devices", flush=True)
    if arguments.output:
        xm.save(parallel.models[0].state_dict(), arguments.output)
    return losses


if __name__ == "__main__":
    main()
