"""Time a call and watch its memory."""

import ctypes
import gc
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import psutil
import torch


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    """Peak resident memory, above what the process held when the call began."""
    result: Any


def measure(call: Callable[[], Any]) -> Measured:
    gc.collect()
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # Or the last call's freed memory would hide this one's.
    process, done = psutil.Process(), threading.Event()
    resident = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.02):
            resident.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    start = time.perf_counter()
    result = call()
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    seconds = time.perf_counter() - start
    done.set()
    watcher.join()
    return Measured(seconds, (max(resident) - resident[0]) / 1e6, result)


def fastest_of(calls: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, Measured]:
    """Each call's fastest run. They take turns, so that a busy spell slows them all."""
    turns = [{name: measure(call) for name, call in calls.items()} for _ in range(repeats)]
    return {name: min((turn[name] for turn in turns), key=itemgetter(0)) for name in calls}


def peak_gflops(dtype: torch.dtype, device: torch.device) -> float:
    """The best rate of a square matrix product, by the default library or by oneDNN."""
    matrix = torch.randn(1024, 1024, dtype=dtype, device=device)
    routes = [partial(torch.mm, matrix, matrix, out=torch.empty_like(matrix))]
    if device.type == "cpu" and torch.backends.mkldnn.is_available():
        routes.append(
            partial(torch.ops.mkldnn._linear_pointwise, matrix, matrix, None, "none", [], "")
        )

    def ten_times(product: Callable[[], Any]) -> None:
        for _ in range(10):
            product()

    seconds = min(measure(partial(ten_times, route)).seconds for route in routes * 4)
    return 10 * 2 * 1024**3 / seconds / 1e9


def print_table(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    names = list(header)
    for row in (names, ["---"] * len(names), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
