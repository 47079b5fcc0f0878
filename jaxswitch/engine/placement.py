"""Lay conditioned rows out in blocks, on the device or devices that will work on them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxswitch.engine.kernels import kernel
from jaxswitch.engine.rows import BLOCK, SHORT_BLOCK, Rows
from jaxswitch.precision import double_precision

if TYPE_CHECKING:
    from jaxswitch.engine.problem import Problem

# Beyond this, the square of one conditioned value drowns the other rows in a float32 sum.
_FLOAT32_RANGE = 1e4
_FLOAT64_RANGE = 1e60
_HOST_BUDGET = 2**30
_FEWEST_BLOCKS = 32
_ROWS_IN_CACHE = 16 * BLOCK


@dataclass(frozen=True)
class Placement:
    """The devices that a fit runs on.

    Attributes:
        devices: One device, or several that share the rows of one problem or the problems of a
            batch.
        wide: Whether all starts, blocks and problems are worked on at once, as suits an
            accelerator. One CPU is several times faster taking them in turn, inside its cache.
    """

    devices: tuple[Any, ...]
    wide: bool

    @classmethod
    def choose(cls, columns: Any, devices: Sequence[Any] | None = None) -> Placement:
        """Use the given devices, or else the one that holds the data, or else JAX's default."""
        if devices is None:
            default = jax.config.jax_default_device  # type: ignore[attr-defined]
            if isinstance(columns, jax.Array):
                devices = [min(columns.devices(), key=lambda device: device.id)]
            elif default is None or isinstance(default, str):
                devices = jax.local_devices(backend=default)[:1]
            else:
                devices = [default]
        elif not (
            isinstance(devices, Sequence)
            and all(isinstance(device, jax.Device) for device in devices)
            and 0 < len(devices) == len(set(devices))
        ):
            raise ValueError(f"devices must be a list of distinct JAX devices, got {devices!r}")
        return cls(tuple(devices), len(devices) > 1 or devices[0].platform != "cpu")

    def alone(self) -> Placement:
        """Return the placement on the first device only."""
        return replace(self, devices=self.devices[:1])

    def memory_budget(self) -> int:
        """How many bytes one batch may work in, over all the devices."""
        limits = [(device.memory_stats() or {}).get("bytes_limit") for device in self.devices]
        return sum(limit // 2 if limit else _HOST_BUDGET // len(limits) for limit in limits)

    def put(self, tree: Any, axis: int | None = None) -> Any:
        """Move arrays to the devices, split along `axis` or else copied to each."""
        target = self.devices[0]
        if len(self.devices) > 1:
            split = () if axis is None else (*[None] * axis, "devices")
            target = NamedSharding(Mesh(np.array(self.devices), "devices"), PartitionSpec(*split))
        with double_precision():
            return jax.device_put(tree, target)

    def block(self, n_rows: int) -> int:
        """How many rows a block of a data set holds."""
        return SHORT_BLOCK if n_rows <= 2 * SHORT_BLOCK and not self.wide else BLOCK

    def n_blocks(self, n_rows: int) -> int:
        """Round a row count up to one of few sizes, since each size is compiled anew."""
        needed = math.ceil(n_rows / BLOCK)
        if not self.wide:
            return 1 << (needed - 1).bit_length()
        each = math.ceil(needed / len(self.devices))
        power = 1 << (each - 1).bit_length()
        # Here padding costs as much as rows do, so there is a size between the powers of two.
        return len(self.devices) * (power * 3 // 4 if each <= power * 3 // 4 else power)

    def lay_out(self, problems: Sequence[Problem]) -> tuple[np.ndarray, Rows, Rows]:
        """Return the problems' samples on the host, the same in blocks, and all their rows."""
        arrange = self._side_by_side if self.wide else self._in_one_array
        block = self.block(max(problem.data.n_rows for problem in problems))
        with np.errstate(over="ignore", invalid="ignore"):
            for dtype in (np.float32, np.float64):
                points = _points(problems, dtype, block)
                sample, rows, peak = arrange(problems, points, block)
                if peak <= _FLOAT32_RANGE:
                    break
        return points, sample, rows

    def _in_one_array(
        self, problems: Sequence[Problem], points: np.ndarray, block: int
    ) -> tuple[Rows, Rows, float]:
        sample = _in_blocks(points, block)
        needed = np.array([math.ceil(problem.data.n_rows / block) for problem in problems])
        split, size = sample.shape[1], self.n_blocks(int(needed.max()) * BLOCK)
        # Padding is free for one problem, so all short ones can share a compiled size.
        size = max(size, _FEWEST_BLOCKS) if len(problems) == 1 and block == BLOCK else size
        values = aligned_zeros((len(problems), split + size, *sample.shape[2:]), points.dtype)
        values[:, :split] = sample
        peak = np.max([_fill(*pair) for pair in zip(values[:, split:], problems, strict=True)])
        values = self.put(values)
        return *self._views(problems, (values, 0, split), (values, split, split + needed)), peak

    def _side_by_side(
        self, problems: Sequence[Problem], points: np.ndarray, block: int
    ) -> tuple[Rows, Rows, float]:
        size = self.n_blocks(max(problem.data.n_rows for problem in problems))
        # The shape of the result, handed to the kernel without any data.
        blank = np.empty((size, 0), points.dtype)
        blocks, peaks = zip(
            *(
                _fill_on_device(
                    self.alone().put(each.data.columns),
                    each.conditioning.matrix,
                    each.counted,
                    blank,
                )
                for each in problems
            ),
            strict=True,
        )
        values, peak = _stack(blocks, peaks)
        alone = len(problems) == 1
        sample = self.put(_in_blocks(points, block), None if alone else 0)
        values = self.put(values, 1 if alone else 0)
        views = self._views(problems, (sample, 0, sample.shape[1]), (values, 0, size))
        return *views, float(jax.device_get(peak))

    def _views(
        self, problems: Sequence[Problem], *spans: tuple[Array, int, Any]
    ) -> tuple[Rows, Rows]:
        counts = np.array([[each.sample.shape[1], each.n_counted] for each in problems], float)
        q, n = problems[0].data.n_outputs, len(problems)
        sample, rows = (
            Rows(values, np.full(n, first), np.full(n, stop), count, q, self.wide)
            for (values, first, stop), count in zip(spans, counts.T, strict=True)
        )
        return sample, rows


def _points(problems: Sequence[Problem], dtype: type, block: int) -> np.ndarray:
    longest = max(problem.sample.shape[1] for problem in problems)
    shape = (len(problems), len(problems[0].sample) + 1, block * math.ceil(longest / block))
    points: np.ndarray = np.zeros(shape, dtype)
    for padded, problem in zip(points, problems, strict=True):
        padded[:-1, : problem.sample.shape[1]] = _in_range(
            problem.conditioning.matrix @ problem.sample, np
        )
        padded[-1, : problem.sample.shape[1]] = 1
    return points


def _in_blocks(channels: Any, block: int) -> Any:
    """Reshape (..., channels, rows) to (..., blocks, channels, block)."""
    return channels.reshape(*channels.shape[:-1], -1, block).swapaxes(-2, -3)


def _in_range(values: Any, xp: Any) -> Any:
    """Hold wild values where their squares are finite. Overflow may have made them NaN."""
    return xp.fmax(xp.fmin(values, _FLOAT64_RANGE), -_FLOAT64_RANGE)


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Allocate on a 64-byte boundary, where JAX takes an array over without a copy."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def _fill(blocks: np.ndarray, problem: Problem) -> float:
    """Write a problem's conditioned rows into `blocks`, and return their largest magnitude."""
    columns, matrix = np.asarray(problem.data.columns), problem.conditioning.matrix
    block, peaks = blocks.shape[-1], []
    for start in range(0, columns.shape[1], _ROWS_IN_CACHE):
        rows = slice(start, start + _ROWS_IN_CACHE)
        chunk = columns[:, rows]
        weight = np.ones(chunk.shape[1]) if problem.counted is None else problem.counted[rows]
        if problem.counted is not None:
            chunk = chunk * weight
        if padding := -len(weight) % block:
            chunk = np.hstack([chunk, np.zeros((len(chunk), padding))])
            weight = np.hstack([weight, np.zeros(padding)])
        conditioned = matrix @ _in_blocks(chunk, block)
        target = blocks[start // block :][: len(conditioned)]
        target[:, :-1] = _in_range(conditioned, np) if blocks.dtype == float else conditioned
        target[:, -1] = weight.reshape(-1, block)
        peaks += [target.max(), -target.min()]
    return float(np.max(peaks))


@kernel
def _fill_on_device(
    columns: Array, matrix: Array, counted: Array | None, blank: Array
) -> tuple[Array, Array]:
    weight = jnp.ones(columns.shape[1]) if counted is None else counted
    conditioned = _in_range(matrix @ (columns.astype(float) * weight), jnp)
    channels = jnp.vstack([conditioned, weight]).astype(blank.dtype)
    padded = jnp.pad(channels, ((0, 0), (0, len(blank) * BLOCK - len(weight))))
    return _in_blocks(padded, BLOCK), jnp.abs(conditioned).max()


@kernel
def _stack(blocks: Sequence[Array], peaks: Sequence[Array]) -> tuple[Array, Array]:
    return jnp.stack(blocks), jnp.stack(peaks).max()
