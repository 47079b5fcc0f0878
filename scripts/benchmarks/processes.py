"""Whole processes, with their imports and compilation."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from problems import arrays
from timing import duration, process, times

from jaxswitch.systems import massucci2020, random_modes

_START = "import jax.numpy as jnp; jnp.zeros(1).block_until_ready()"
_READ = """
import sys, numpy as np, jaxswitch as jsw
table = np.load(sys.argv[1])
data = jsw.regression(table[:, :-1], table[:, -1], intercept=False)
"""
_STUDY = """
import jaxswitch as jsw
jsw.fit_many([each.data for each in jsw.systems.random_modes(500_000, seed=range(100))], 2)
"""
_EVERY_OPTIMIZER = """
import optax, jaxswitch as jsw
data = jsw.systems.random_modes(500_000).data
jsw.fit(data, 2, estimator="me", optimizer="annealed", restarts=100)
for optimizer in ("alternating", "gradient", "coordinate", "mcs", optax.adam(0.01)):
    for estimator in ("me", "pe"):
        jsw.fit(data, 2, estimator=estimator, optimizer=optimizer, restarts=100)
"""


def cold(quick: bool) -> Iterator[list[str]]:
    run = partial(process, repeats=1 if quick else 3)
    start, memory = run("-c", _START)

    def row(name: str, seconds: float, memory: float) -> list[str]:
        return [name, duration(seconds), times(seconds / start), f"{memory:.2f} GiB"]

    yield row("Start JAX and make one array", start, memory)
    with tempfile.TemporaryDirectory() as folder:

        def on(simulation: object, call: str) -> tuple[float, float]:
            path = str(Path(folder, "data.npy"))
            np.save(path, np.column_stack(arrays(simulation)))
            return run("-c", f"{_READ}jsw.{call}", path)

        if quick:
            yield row("`fit`, 1000 rows", *on(random_modes(1000), "fit(data, 2)"))
            return
        yield row("`fit`, 500 000 rows", *on(random_modes(500_000), "fit(data, 2)"))
        yield row("`fit`, 5 000 000 rows", *on(random_modes(5_000_000), "fit(data, 2)"))
        yield row("`select_modes`, 400 000 rows", *on(massucci2020(), "select_modes(data)"))
        yield row("The same by `srm`", *on(massucci2020(), "select_modes(data, criterion='srm')"))
        yield row("100 trials of 500 000 rows", *run("-c", _STUDY, repeats=1))
        name = "ME and PE by every optimizer, 100 starts on 500 000 rows"
        yield row(name, *run("-c", _EVERY_OPTIMIZER, repeats=1))
        example = partial(run, "-m", "jaxswitch", XDG_CACHE_HOME=folder)
        yield row("The command's example, first run", *example(repeats=1))
        yield row("The same, later runs", *example())
