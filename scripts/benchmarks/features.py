"""How the other public features grow, from N rows to 10 N.

Each group of features runs in a fresh process with no compilation cache. A first call includes
the feature's own imports and compilation, but not those of the rows above it in its group.
"""

from __future__ import annotations

import contextlib
import copy
import io
import multiprocessing
import tempfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from problems import arrays, fit, regions, several_outputs
from timing import duration, extra_memory, timed, times, use_one_heap

import jaxswitch as jsw
from jaxswitch.systems import massucci2020, random_modes, simulate

Calls = dict[str, Callable[[], Any]]
Group = Callable[[int], Calls]

_ENOUGH_SECONDS = 0.3
_QUICK_ROWS = 200
# In MiB. Below this, the allocator's own growth blurs a ratio.
_LEAST_MEMORY = 1.0
_THETA = [[0.8, -0.2, 1.0, 0.3], [-0.4, 0.1, -0.7, 0.5], [0.3, 0.3, 0.2, -1.0]]
_STICKY = 0.01 + 0.97 * np.eye(3)


def _log(n_rows: int, **options: Any) -> Any:
    return simulate(_THETA, n_rows, na=2, nb=2, noise_sd=0.1, **options)


def _simulator(n_rows: int) -> Calls:
    return {
        "`systems.simulate`, Markov": partial(_log, n_rows, transition=_STICKY),
        "`systems.massucci2020`, coloured": partial(massucci2020, n_rows, coloured=True),
        "`systems.random_modes`, 6 × 8": partial(random_modes, n_rows, 6, 8),
    }


def _data(n_rows: int) -> Calls:
    log = _log(n_rows)
    X, y = arrays(log)
    return {
        "`arx`": partial(jsw.arx, log.y, log.u, na=2, nb=2),
        "`regression`": partial(jsw.regression, X, y),
        "`costs.pe`": lambda: jsw.costs.pe(log.theta, X, y).block_until_ready(),
        "`influence`": lambda: jax.block_until_ready(jsw.influence(log.theta, X, y)),
        "`bounds.structural_risk`": lambda: jsw.bounds.structural_risk(
            [log.theta[:n] for n in (1, 2, 3)], log.data
        ),
    }


def _files(n_rows: int) -> Calls:
    from jaxswitch.command import main

    log, path = _log(n_rows), f"{n_rows}.csv"
    np.savetxt(path, np.column_stack([log.y, log.u]), "%.6f", ",", header="y,u", comments="")

    def command() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            if main([path, "--y", "y", "--u", "u", "--modes", "3"]):
                raise RuntimeError("the command failed")

    return {
        "`read_columns`": lambda: jsw.read_columns(path, ["y", "u"]),
        "The command on a CSV, `--modes 3`": command,
    }


def _layouts(n_rows: int) -> Calls:
    X, y, _ = several_outputs(n_rows)
    log = _log(n_rows, transition=_STICKY)
    records = [np.array_split(signal, n_rows // 50) for signal in (log.y, log.u)]
    data = jsw.arx(*records, na=2, nb=2)
    return {
        "`fit`, 4 outputs": partial(fit, X, y, 3),
        "`arx`, records of 50 samples": partial(jsw.arx, *records, na=2, nb=2),
        "`fit` to those records": partial(jsw.fit, data, 3),
        "The same, Markov": partial(jsw.fit, data, 3, switching="markov"),
    }


def _model(switching: str, n_rows: int) -> Calls:
    if switching == "piecewise":
        X, y = regions(2 * n_rows)
        train, test = map(jsw.regression, np.split(X, 2), np.split(y, 2))
    else:
        transition = _STICKY if switching == "markov" else None
        train, test = (each.data for each in _log(n_rows, transition=transition, seed=[0, 1]))
    model = None

    def refit() -> None:
        nonlocal model
        model = jsw.fit(train, 3, switching=switching)

    def plot() -> None:
        from matplotlib.figure import Figure

        model.plot(test, figure=Figure()).savefig(io.BytesIO(), format="png")

    def save_and_load() -> None:
        model.save("model.json")
        jsw.load("model.json")

    calls = {
        "`fit`": refit,
        "`modes`": lambda: model.modes(test),
        "`predict`": lambda: model.predict(test),
        "`simulate`": lambda: model.simulate(test),
        "`stderr`": lambda: copy.copy(model).stderr,  # A model works its own out only once.
        "`validate`": lambda: model.validate(test),
    }
    if switching == "markov":
        calls["`segments`"] = lambda: model.segments(test)
    if switching == "arbitrary":
        calls |= {"`plot`, to PNG": plot, "`save` and `load`": save_and_load}
    return {f"{switching.capitalize()}: {name}": call for name, call in calls.items()}


def _selection(n_rows: int) -> Calls:
    log = _log(n_rows)
    return {
        "`select_modes`": lambda: jsw.select_modes(log.data),
        "`select_orders`, 9 candidates of 3 modes": lambda: jsw.select_orders(
            log.y, log.u, n_modes=3
        ),
    }


def _refinement(n_rows: int) -> Calls:
    """A plant with two regions, whose output is measured with noise and so fitted with a bias."""
    rng = np.random.default_rng(0)
    u, y = rng.normal(size=n_rows), np.zeros(n_rows)
    for t in range(1, n_rows):
        y[t] = 0.9 * y[t - 1] + u[t - 1] if y[t - 1] > 0 else 0.5 * y[t - 1] + 2 * u[t - 1]
    data = jsw.arx(y + 0.1 * rng.normal(size=n_rows), u, na=1, nb=1)
    model = jsw.fit(data, 2, switching="piecewise")
    return {"`refine`, piecewise": lambda: jsw.refine(model, data)}


def _valve(params: jax.Array, x: jax.Array) -> jax.Array:
    return params[0] * x[0] + params[1] * jnp.tanh(params[2] * x[1])


def _draw_valve(key: jax.Array) -> jax.Array:
    return jax.random.uniform(key, (3,), minval=-3, maxval=3)


def _nonlinear(n_rows: int) -> Calls:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 2))
    pole, gain, slope = rng.choice([(0.8, 2.0, 1.5), (0.5, -1.0, 3.0)], n_rows).T
    y = pole * X[:, 0] + gain * np.tanh(slope * X[:, 1]) + 0.05 * rng.normal(size=n_rows)
    data = jsw.regression(X, y, intercept=False)
    return {"`fit_nonlinear`": lambda: jsw.fit_nonlinear(data, 2, _valve, _draw_valve)}


# Each group, with its N.
_GROUPS: tuple[tuple[Group, int], ...] = (
    (_simulator, 200_000),
    (_data, 200_000),
    (_files, 100_000),
    (_layouts, 25_000),
    (partial(_model, "arbitrary"), 100_000),
    (partial(_model, "markov"), 100_000),
    (partial(_model, "piecewise"), 30_000),
    (_selection, 20_000),
    (_refinement, 5000),
    (_nonlinear, 50_000),
)


def features(quick: bool) -> Iterator[list[str]]:
    spawn = multiprocessing.get_context("spawn")
    # As a check, all groups share one process, any compilation cache, and one small size.
    groups_each = None if quick else 1
    with ProcessPoolExecutor(1, spawn, use_one_heap, max_tasks_per_child=groups_each) as pool:
        for group, n_rows in _GROUPS:
            yield from pool.submit(_measure, group, n_rows, quick).result()


def _measure(group: Group, n_rows: int, quick: bool) -> list[list[str]]:
    jax.config.update("jax_enable_compilation_cache", quick)
    warnings.simplefilter("ignore")
    n_rows, enough = (_QUICK_ROWS, 0) if quick else (n_rows, _ENOUGH_SECONDS)

    def costs(calls: Calls) -> dict[str, tuple[Any, ...]]:
        return {name: (*timed(run, enough)[1:], extra_memory(run)) for name, run in calls.items()}

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        small = costs(group(n_rows))
        large = small if quick else costs(group(10 * n_rows))
    rows = []
    for name, (first, warm, memory) in small.items():
        _, longer, more = large[name]
        seconds = [*map(duration, (first, warm, longer)), times(longer / warm)]
        growth = times(more / memory) if memory and memory >= _LEAST_MEMORY else ""
        size = "" if more is None else f"{more:.0f} MiB"
        rows.append([name, str(n_rows), *seconds, size, growth])
    return rows
