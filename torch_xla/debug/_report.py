"""Puts counters and metrics into words."""

from collections.abc import Iterable, Iterator, Mapping

Counters = Mapping[str, int]
Metrics = Mapping[str, tuple[int, float, tuple[tuple[float, float], ...]]]

_PERCENTILES = (1, 5, 10, 20, 50, 80, 90, 95, 99)
_MEANINGS = {
    "ArenaBytes": "each compiled graph's memory for temporaries",
    "CachedCompile": "runs whose graph had been compiled already",
    "ClientCollectives": "collectives that a PJRT client ran among its devices",
    "Collectives": "exchanges with other ranks; a bucket of tensors is one",
    "CompileTime": "turning a new graph into a program",
    "CompiledKernels": "kernels that were new to this process",
    "EagerOpCompileTime": "compiling a single op in eager mode",
    "EagerOpExecuteTime": "running a single op in eager mode",
    "EarlyFlushes": "runs that began before their step had ended",
    "ExchangeWaitTime": "waiting for other ranks and their values",
    "ExecuteTime": "running a graph; on a PJRT device, launching it",
    "ExecutedKernels": "kernels run; a matrix product and its epilogue are one",
    "InputOutputAliasCount": "inputs that each run was allowed to overwrite",
    "KernelCompileTime": "the part of CompileTime that went to machine code",
    "MarkStep": "calls of sync()",
    "PersistentCacheHit": "pieces of code that came from the disk cache",
    "PersistentCacheLoadFailure": "entries of the disk cache that were damaged or not trusted",
    "PersistentCacheMiss": "pieces of code that the disk cache lacked",
    "PersistentCacheStoreFailure": "entries that could not be written to the disk cache",
    "ReinterpretOnHost": "views as a type of another width, each a trip to the host",
    "ReusedBuffers": "results that were built in an input's memory",
    "TransferFromDeviceTime": "reading a value, once it has been computed",
    "TransferToDeviceTime": "copying a tensor to the device",
    "UncachedCompile": "runs whose graph had to be compiled first",
    "WinogradConvolutions": "convolutions and their gradients that ran by Winograd's method",
    "WinogradPartsRedone": "parts of those that were computed again directly, for accuracy",
}


def is_fallback(counter: str) -> bool:
    return "::" in counter and not counter.startswith("xla::")


def summary(counters: Counters, metrics: Metrics) -> str:
    rows = list(_rows(counters, metrics)) if counters or metrics else []
    return "".join(f"{f'{topic}:':<12}{text}\n" for topic, text in rows)


def listing(counters: Counters, metrics: Metrics, counter_names: Iterable[str], metric_names: Iterable[str]) -> str:
    """In PyTorch/XLA's layout, which programs parse. Names that have no data are left out."""
    lines = []
    for name in filter(metrics.__contains__, metric_names):
        count, total, samples = metrics[name]
        values = sorted(value for _, value in samples)
        percentiles = (f"{rank}%={_format(name, values[len(values) * rank // 100])}" for rank in _PERCENTILES)
        lines += [
            f"Metric: {name}",
            f"  TotalSamples: {count}",
            f"  Accumulator: {_format(name, total)}",
            f"  Percentiles: {'; '.join(percentiles)}",
            *_meaning(name),
        ]
    for name in filter(counters.__contains__, counter_names):
        lines += [f"Counter: {name}", f"  Value: {counters[name]}", *_meaning(name)]
    return "".join(f"{line}\n" for line in lines)


def _rows(counters: Counters, metrics: Metrics) -> Iterator[tuple[str, str]]:
    def timed(name: str) -> str:
        count, total, _ = metrics.get(name, (0, 0.0, ()))
        return f"{count} in {_format(name, total)}"

    def count(name: str) -> int:
        return counters.get(name, 0)

    yield "Runs", f"{timed('ExecuteTime')}, with {count('MarkStep')} syncs"
    yield "Compiles", f"{timed('CompileTime')}; in a steady loop this stops rising"
    if "EagerOpExecuteTime" in metrics:
        yield "Eager mode", f"{timed('EagerOpExecuteTime')} ran alone, and {timed('EagerOpCompileTime')} were compiled"
    if early := count("EarlyFlushes"):
        yield "Early runs", f"{early} began inside a step, which costs fusion"
    if fallbacks := sorted(filter(is_fallback, counters), key=count, reverse=True):
        yield "Fallbacks", ", ".join(f"{name} ({count(name)})" for name in fallbacks) + " ran on PyTorch's CPU kernels"
    yield "Transfers", f"{timed('TransferToDeviceTime')} to the device, {timed('TransferFromDeviceTime')} from it"
    hits, misses = count("PersistentCacheHit"), count("PersistentCacheMiss")
    if hits or misses:
        yield "Disk cache", f"{hits} found, {misses} not found"
    if unwritten := count("PersistentCacheStoreFailure"):
        yield "Disk cache", f"{unwritten} not written: is the folder read-only, full, or open to other users?"
    if early or fallbacks or count("UncachedCompile") > max(count("CachedCompile"), 3):
        yield "Next", "run with PT_XLA_DEBUG=1, or inside torch_xla.debug.explain(), to see the lines and the causes"


def _meaning(name: str) -> list[str]:
    meaning = "calls that fell back to PyTorch's CPU kernel" if is_fallback(name) else _MEANINGS.get(name)
    return [f"  Meaning: {meaning}"] if meaning else []


def _format(name: str, value: float) -> str:
    if name.endswith("Time"):
        return f"{value / 1e6:.3f}ms"
    if name.endswith("Bytes"):
        return f"{value / 2**20:.2f}MB" if value >= 2**20 else f"{value / 2**10:.2f}KB"
    return f"{value:.15g}"
