"""Finds the tensors in users' nested data."""

from collections.abc import Callable, Mapping, MutableMapping
from copy import copy
from dataclasses import fields, is_dataclass
from typing import Any

import torch


def replace_each(data: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    """`data` with each instance of `kind` replaced, in containers of the same types. The original is left as it is."""

    def visit(item: Any) -> Any:
        if isinstance(item, kind):
            return replace(item)
        if isinstance(item, tuple) and hasattr(item, "_fields"):
            return type(item)(*map(visit, item))
        if isinstance(item, tuple | list):
            return type(item)(map(visit, item))
        if isinstance(item, MutableMapping):
            mapping = copy(item)
            for key, value in item.items():
                mapping[key] = visit(value)
            return mapping
        if isinstance(item, Mapping):
            return {key: visit(value) for key, value in item.items()}
        if is_dataclass(item) and not isinstance(item, type):
            record = copy(item)
            for field in fields(item):
                object.__setattr__(record, field.name, visit(getattr(item, field.name)))
            return record
        return item

    return visit(data)


def tensors_in(data: Any) -> list[torch.Tensor]:
    tensors: list[torch.Tensor] = []

    def note(tensor: torch.Tensor) -> torch.Tensor:
        tensors.append(tensor)
        return tensor

    replace_each(data, torch.Tensor, note)
    return tensors


def moved(data: Any, device: torch.device | str) -> Any:
    return replace_each(data, torch.Tensor, lambda tensor: tensor.to(device))
