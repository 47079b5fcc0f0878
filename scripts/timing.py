"""What the benchmarks share: a stopwatch, fresh processes, and a record of the machine.

The peers use the stopwatch in their own environments, so importing this file needs NumPy alone.
"""

from __future__ import annotations

import ctypes
import gc
import os
import platform
import re
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_ENOUGH_SECONDS, _MOST_REPEATS = 1.5, 15
_HAS_GLIBC, _M_ARENA_MAX = platform.libc_ver()[0] == "glibc", -8
# A child's peak memory starts from its parent's, so a small process stands in between.
_WATCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Timing(NamedTuple):
    """A call's result, the seconds of its first run, and the median of the later ones."""

    result: Any
    first: float
    warm: float


def warm_median(measure: Callable[[], float], enough: float = _ENOUGH_SECONDS) -> float:
    """Return the median of 2 to 15 times from `measure`: as many as take `enough` seconds."""
    seconds = [measure(), measure()]
    while sum(seconds) < enough and len(seconds) < _MOST_REPEATS:
        seconds.append(measure())
    return float(np.median(seconds))


def timed(call: Callable[[], Any], enough: float = _ENOUGH_SECONDS) -> Timing:
    """Time a call once, and then again until the median can be trusted."""
    result = None

    def measure() -> float:
        nonlocal result
        started = time.perf_counter()
        result = call()
        return time.perf_counter() - started

    with warnings.catch_warnings(action="ignore"):
        first, warm = measure(), warm_median(measure, enough)
    return Timing(result, first, warm)


def use_one_heap() -> None:
    """Make all threads share one heap. Call this before JAX starts, for `extra_memory`.

    A thread's own heap keeps its freed pages, and XLA allocates in threads.
    """
    if _HAS_GLIBC:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def extra_memory(call: Callable[[], Any]) -> float | None:
    """Return the MiB by which a call's peak resident memory passes what was resident before it.

    This sees XLA's buffers, which `tracemalloc` does not. It needs Linux and glibc, or gives None.
    """
    if not _HAS_GLIBC:
        return None

    def peak() -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024

    # Freed pages go back to the system first, or the call would use them again unseen.
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Lowers the peak to the present size.
    before = peak()
    with warnings.catch_warnings(action="ignore"):
        call()
    return peak() - before


def lstsq(X: np.ndarray, y: np.ndarray) -> float:
    """The seconds of one plain least-squares solve."""
    return timed(lambda: np.linalg.lstsq(X, y)).warm


def process(*words: str, repeats: int = 5, **variables: str) -> tuple[float, float]:
    """Run Python afresh with no compilation cache of JAX's. Return its median seconds and GiB."""
    environment = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    command = [sys.executable, "-c", _WATCHER, sys.executable, *words]
    runs = [
        subprocess.check_output(command, env=environment | variables).split()
        for _ in range(repeats)
    ]
    seconds, memory = np.median(np.array(runs, float), axis=0)
    return seconds, memory / (2**30 if sys.platform == "darwin" else 2**20)


def duration(seconds: float) -> str:
    """Write a time with three digits."""
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def times(ratio: float) -> str:
    """Write a ratio of times."""
    return f"{ratio:.0f}×" if ratio >= 10 else f"{ratio:.1f}×"


def machine() -> str:
    """Name the hardware and the versions."""
    import jax

    device = jax.devices()[0]
    hardware = "" if device.platform == "cpu" else f"{device.device_kind}, "
    packages = ", ".join(f"{name} {version(name)}" for name in ("jax", "numpy"))
    return (
        f"{hardware}{os.cpu_count()} {platform.machine()} CPU cores; "
        f"Python {platform.python_version()}, {packages}"
    )
