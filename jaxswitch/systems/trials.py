"""A simulation's result, and the running of one program for many seeds."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxswitch.checks import whole_number
from jaxswitch.cores import on_all_cores
from jaxswitch.data import Dataset, Layout, signals
from jaxswitch.data.regressors import check_size
from jaxswitch.precision import double_precision

BATCH_BYTES = 2**31
MAX_SEEDS = 1_000_000

Seeds = Sequence[int] | np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """Simulated data, and the truth behind it.

    The long arrays are NumPy on a CPU, and JAX arrays where they were made on an accelerator.

    Attributes:
        data: The rows to fit.
        theta: The true parameters, NumPy float64 of shape (n_modes, n_regressors).
        modes: The true mode of each row of `data`, from 0; shape (n_rows,).
        outliers: Whether each row is spoilt, in its output or by a mismeasured lag; (n_rows,).
        y: The measured output, with the samples before the first row; shape (T,).
        u: The input, of shape (T,) or (T, channels); a regression's X; or None.
    """

    data: Dataset
    theta: np.ndarray
    modes: Any
    outliers: Any
    y: Any
    u: Any

    def __repr__(self) -> str:
        return f"<Simulation of {len(self.theta)} modes: {self.data!r}>"

    def oracle(self) -> np.ndarray:
        """Fit by least squares that is told the true modes and outliers.

        Returns:
            Parameters shaped and ordered as `theta`.

        Raises:
            ValueError: If a mode has fewer unspoilt rows than there are regressors.
        """
        columns = np.asarray(self.data.columns, dtype=np.float64)
        labels = np.where(np.asarray(self.outliers), -1, np.asarray(self.modes))
        estimate = np.empty_like(self.theta)
        for mode in range(len(estimate)):
            rows = columns.compress(labels == mode, axis=1).T
            if len(rows) < self.data.n_regressors:
                raise ValueError(
                    f"mode {mode} has {len(rows)} unspoilt rows "
                    f"for {self.data.n_regressors} parameters"
                )
            estimate[mode] = np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0]
        return estimate


class Trial(NamedTuple):
    """What a simulating program returns; `diverged_at` is a sample, or -1."""

    series: dict[str, Any]
    theta: Any
    diverged_at: Any


Settings = TypeVar("Settings")


def run_trials(
    program: Callable[[jax.Array, Settings, bool], Trial],
    settings: Settings,
    layout: Layout,
    n_rows: int,
    seed: int | Seeds,
) -> Any:
    """Run `program(seed, settings, chunked)`: a Simulation for one seed, a list for several."""
    check_size(n_rows, layout)
    single = not isinstance(seed, Sequence) and np.ndim(seed) == 0
    seeds = _checked_seeds([seed] if single else seed)
    runs = np.array([[0, layout.max_lag, n_rows]])
    if signals.on_accelerator(jax.device_put(0)):
        trials = _in_batches(program, settings, seeds, n_rows * (len(layout.regressors) + 16) * 8)
    else:
        trials = _one_by_one(program, settings, seeds)

    simulations = []
    for number, (series, theta, diverged_at) in zip(seeds, trials, strict=True):
        if diverged_at >= 0:
            raise ValueError(
                f"the simulation diverges by sample {diverged_at} (seed {number}): theta is "
                "unstable under this switching. Note that past outputs enter with a plus sign"
            )
        data = Dataset(series["columns"], layout, runs)
        y = series["y"] if layout.orders else data.y
        u = series["u"] if layout.orders else data.columns[: len(layout.inputs)].T
        simulations.append(
            Simulation(data, np.array(theta), series["modes"], series["outliers"], y, u)
        )
    return simulations[0] if single else simulations


def _checked_seeds(seeds: Any) -> np.ndarray:
    if len(seeds) > MAX_SEEDS:
        raise ValueError(f"seed holds {len(seeds)} seeds; the limit is {MAX_SEEDS}")
    given = [seed.item() if hasattr(seed, "item") else seed for seed in seeds]
    numbers = [whole_number("seed", seed, most=2**64 - 1) for seed in given]
    return np.array(numbers, dtype=np.uint64)


def _one_by_one(program: Callable, settings: Any, seeds: np.ndarray) -> Iterator[Trial]:
    """A CPU gains nothing from a batch, and this way any number of seeds shares one compilation."""

    def run(seed: np.uint64) -> Trial:
        with double_precision():
            return jax.tree.map(np.asarray, _run_one(program, seed, settings))

    return iter(on_all_cores(run, list(seeds), (program, jax.tree.structure(settings))))


def _in_batches(
    program: Callable, settings: Any, seeds: np.ndarray, trial_bytes: int
) -> Iterator[Trial]:
    if not len(seeds):
        return
    dtype = jnp.result_type(float)  # The caller's own, which the arrays must have once they leave.
    n_batches = math.ceil(len(seeds) / max(BATCH_BYTES // trial_bytes, 1))
    size = math.ceil(len(seeds) / n_batches)
    for start in range(0, len(seeds), size):
        batch = seeds[start : start + size]
        with double_precision():
            # A short last batch repeats its seeds, so that it is not compiled anew.
            series, *summary = _run_batch(program, np.resize(batch, size), settings, dtype)
            thetas, diverged_at = jax.device_get(summary)
        for member in range(len(batch)):
            yield Trial(_member(series, member), thetas[member], diverged_at[member])


@partial(jax.jit, static_argnums=0)
def _run_one(program: Callable, seed: jax.Array, settings: Any) -> Trial:
    return program(seed, settings, False)


@partial(jax.jit, static_argnums=(0, 3))
def _run_batch(program: Callable, seeds: jax.Array, settings: Any, dtype: np.dtype) -> Trial:
    trials = jax.vmap(lambda seed: program(seed, settings, True))(seeds)
    series = jax.tree.map(lambda x: x.astype(dtype) if x.dtype.kind == "f" else x, trials.series)
    return trials._replace(series=series)


@jax.jit
def _member(batch: Any, index: int) -> Any:
    return jax.tree.map(lambda x: x[index], batch)
