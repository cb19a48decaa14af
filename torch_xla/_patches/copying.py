"""PyTorch copies and saves an xla tensor as if it had no storage, which would part its views from it."""

from typing import Any

import torch

from torch_xla import _XLAC, _api, _saving
from torch_xla._patches.wrapping import Function, replaces

# Among the built-in devices' priorities, which must all differ.
_RESTORER_PRIORITY = 29


def apply() -> None:
    _treat_as_having_storage(torch.Tensor.__deepcopy__)
    _treat_as_having_storage(torch.Tensor._reduce_ex_internal)
    _make_storages()
    _pass_files_through_the_host()
    _swap_bytes_on_the_host()
    _make_sparse_tensors_with_new()
    torch.serialization.register_package(_RESTORER_PRIORITY, _saving.location_of, _restore)


def _treat_as_having_storage(method: Function) -> None:
    """Strikes "xla" from the list of devices without storages, which is a constant in the method's code.

    The device then takes the path that CUDA takes, with all that it does for subclasses, flags and types.
    """

    def without_xla(constant: object) -> object:
        return tuple(name for name in constant if name != "xla") if isinstance(constant, tuple) else constant

    method.__code__ = method.__code__.replace(co_consts=tuple(map(without_xla, method.__code__.co_consts)))


def _make_storages() -> None:
    """The constructor of storages takes only the devices that it lists."""

    @replaces(torch.UntypedStorage, "__new__")
    def new(original: Function, cls: type, *args: Any, **kwargs: Any) -> Any:
        device = kwargs.get("device")
        if not str(device).startswith("xla"):
            return original(cls, *args, **kwargs)
        (source,) = args or (0,)
        make: Function = torch.empty if isinstance(source, int) else torch.tensor
        return make(source, dtype=torch.uint8, device=device).untyped_storage()

    @replaces(torch.UntypedStorage, "clone")
    def clone(original: Function, storage: torch.UntypedStorage) -> Any:
        return _XLAC.clone_storage(storage) if storage.device.type == "xla" else original(storage)


def _pass_files_through_the_host() -> None:
    """`pickle` and the older format of `torch.save` would reach a storage's bytes by their address."""

    @replaces(torch.UntypedStorage, "_write_file")
    def write_file(original: Function, storage: torch.UntypedStorage, *args: Any) -> Any:
        return original(storage.cpu() if storage.device.type == "xla" else storage, *args)

    @replaces(torch.UntypedStorage, "_set_from_file")
    def set_from_file(original: Function, storage: torch.UntypedStorage, *args: Any) -> Any:
        if storage.device.type != "xla":
            return original(storage, *args)
        return storage.copy_(original(torch.UntypedStorage(storage.nbytes()), *args))


def _swap_bytes_on_the_host() -> None:
    @replaces(torch.UntypedStorage, "_byteswap")
    def byteswap(original: Function, storage: torch.UntypedStorage, element_size: int) -> None:
        host = storage.cpu() if storage.device.type == "xla" else storage
        original(host, element_size)
        if host is not storage:
            storage.copy_(host)


def _make_sparse_tensors_with_new() -> None:
    """`Tensor.new`, which SparseAdam uses, goes by a table of old tensor types that has none for a sparse xla one."""

    @replaces(torch.Tensor, "new")
    def new(original: Function, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if not (tensor.device.type == "xla" and tensor.is_sparse):
            return original(tensor, *args, **kwargs)
        template = torch.empty(0, dtype=tensor.dtype, layout=tensor.layout)
        args_on_host = (value.cpu() if torch.is_tensor(value) else value for value in args)
        return original(template, *args_on_host, **kwargs).to(tensor.device)


def _restore(storage: Any, location: str) -> Any:
    return storage.to(device=_api.resolve_device(location)) if location.partition(":")[0] == "xla" else None
