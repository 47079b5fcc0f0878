"""Fits, selection, switching laws and studies, beside one `lstsq` and beside other packages."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
from problems import arrays, fit, regions
from timing import duration, lstsq, timed, times

import jaxswitch as jsw
from jaxswitch.systems import Simulation, lauer2011, massucci2020, nmse, random_modes, simulate

# Rows, modes and regressors.
_SHAPES = (
    (200, 2, 1),
    (200, 1, 5),
    (200, 3, 4),
    (1500, 4, 5),
    (2000, 2, 40),
    (3000, 8, 1),
    (8000, 3, 40),
    (8000, 12, 4),
    (30_000, 5, 20),
    (50_000, 1, 10),
    (200_000, 1, 1),
)


def fits(quick: bool) -> Iterator[list[str]]:
    if quick:
        yield _default_fit("1000 rows, 2 × 3", random_modes(1000), [])
        return
    everyone = ["BayesML", "flexmix", "em-fit"]
    yield _default_fit("500 000 rows, 2 × 3", random_modes(500_000), everyone)
    yield _default_fit("400 000 rows, the 2020 system", massucci2020(400_000), [])
    yield _default_fit("10 000 rows, 2 × 3", random_modes(10_000), everyone)
    yield _default_fit("10 000 rows, 6 × 8", random_modes(10_000, 6, 8), everyone)
    yield _default_fit("5 000 000 rows, 2 × 3", random_modes(5_000_000), [])


def shapes(quick: bool) -> Iterator[list[str]]:
    for shape in _SHAPES[: 1 if quick else None]:
        name, rivals = "{}, {} × {}".format(*shape), [] if quick else ["BayesML"]
        yield _default_fit(name, random_modes(*shape, seed=7), rivals)


def selection(quick: bool) -> Iterator[list[str]]:
    def select(X: np.ndarray, y: np.ndarray, rule: str) -> jsw.Selection:
        return jsw.select_modes(jsw.regression(X, y, intercept=False), criterion=rule)

    for n_rows in (1000,) if quick else (400_000, 3000):
        simulation = massucci2020(n_rows)
        X, y = arrays(simulation)
        for rule in ("auto", "srm"):
            chosen, _, warm = timed(partial(select, X, y, rule))
            rivals = ["stepFlexmix"] if (n_rows, rule) == (3000, "auto") else []
            others = _beside(rivals, X, y, 10, warm, simulation.theta)
            ratio = times(warm / lstsq(X, y))
            yield [str(n_rows), rule, duration(warm), ratio, str(chosen.n_modes), others]


def laws(quick: bool) -> Iterator[list[str]]:
    for n_rows in (1000,) if quick else (10_000, 100_000):
        yield _markov(n_rows, [] if quick else ["statsmodels", "dynamax"])
        yield _piecewise(n_rows, [] if quick else ["PARC"])


def many(quick: bool) -> Iterator[list[str]]:
    seeds, n_rows = (range(3), 1000) if quick else (range(100), 500_000)
    trials = lauer2011(seed=seeds)
    warm = timed(lambda: jsw.fit_many([each.data for each in trials], 2)).warm
    X, y = map(np.stack, zip(*map(arrays, trials), strict=True))
    others = _beside([] if quick else ["BayesML"], X, y, 2, warm, trials[0].theta)
    yield [f"`fit_many`, {len(seeds)} trials of 1000 rows", duration(warm), others]

    def study() -> list[np.ndarray]:
        trials = random_modes(n_rows, seed=seeds)
        return [model.theta for model in jsw.fit_many([each.data for each in trials], 2)]

    warm = timed(study).warm
    ratio = f"{times(warm / lstsq(*arrays(random_modes(n_rows))))} `lstsq`"
    yield [f"{len(seeds)} trials of {n_rows} rows, simulation included", duration(warm), ratio]
    jsw.sweep(_nothing, {}, trials=1)  # Imports pandas.
    for count in (20,) if quick else (1000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            jsw.sweep(_nothing, {}, trials=count, out=Path(folder, "sweep"))
            each = (time.perf_counter() - started) / count
        yield [f"`sweep`'s own cost, {count} stored trials", f"{duration(each)} a trial", ""]


def _nothing(seed: int) -> dict[str, int]:
    return {"value": seed}


def _default_fit(name: str, simulation: Simulation, rivals: Sequence[str]) -> list[str]:
    (X, y), truth = arrays(simulation), simulation.theta
    model, _, warm = timed(partial(fit, X, y, len(truth)))
    errors = f"{nmse(model, truth):.1e} ({nmse(simulation.oracle(), truth):.1e})"
    others = _beside(rivals, X, y, len(truth), warm, truth)
    return [name, duration(warm), times(warm / lstsq(X, y)), errors, others]


def _markov(n_rows: int, rivals: Sequence[str]) -> list[str]:
    theta, sticky = [[0.8, 1.0], [-0.4, -0.7]], [[0.98, 0.02], [0.03, 0.97]]
    X, y = arrays(simulate(theta, n_rows, na=1, nb=1, transition=sticky, noise_sd=0.5))
    model, _, warm = timed(partial(fit, X, y, 2, switching="markov"))
    others = _beside(rivals, X, y, 2, warm, theta)
    return [f"Markov, {n_rows} rows", duration(warm), f"NMSE {nmse(model, theta):.1e}", others]


def _piecewise(n_rows: int, rivals: Sequence[str]) -> list[str]:
    X, y = regions(2 * n_rows)
    train, test = map(jsw.regression, np.split(X, 2), np.split(y, 2))
    model, _, warm = timed(partial(jsw.fit, train, 3, switching="piecewise"))
    error = f"held-out RMSE {np.std(model.predict(test) - test.y):.3f}"
    return [f"Piecewise, {n_rows} rows", duration(warm), error, _beside(rivals, X, y, 3, warm)]


def _beside(
    rivals: Sequence[str], X: Any, y: Any, n_modes: int, ours: float, truth: Any = None
) -> str:
    """Run the peers, and give each one's time, its ratio to ours, and its error."""
    cells = []
    for name in rivals:
        if result := peers.run(name, X, y, n_modes):
            if "rmse" in result:
                quality = f"RMSE {result['rmse']:.3f}"
            elif len(result["theta"]) == len(truth):
                quality = f"{nmse(result['theta'], truth):.1e}"
            else:
                quality = f"{len(result['theta'])} modes"
            seconds = result["seconds"]
            cells.append(f"{name} {duration(seconds)} ({times(seconds / ours)}; {quality})")
    return "<br>".join(cells)
