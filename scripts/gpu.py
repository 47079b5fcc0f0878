"""On a machine with a GPU: run the tests, time the fits, and compare the answers with the CPU's.

    python scripts/gpu.py [--out FILE] [--no-tests] [--quick]

The report is Markdown. `--quick` runs small sizes on any device, as a check of this script.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

# Otherwise the first process to use the GPU takes three quarters of its memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp
import numpy as np
from problems import arrays, fit
from reproduction import print_table
from timing import duration, machine, timed

import jaxswitch as jsw
from jaxswitch.systems import massucci2020, nmse, random_modes

AGREEMENT = 1e-6


def single_fits(quick: bool, differences: list[float]) -> Iterator[list[str]]:
    cases: list[tuple[int, int, int, dict[str, Any]]] = [
        (500_000, 2, 3, {}),
        (500_000, 2, 3, {"estimator": "me"}),
        (500_000, 2, 3, {"switching": "markov"}),
        (5_000_000, 2, 3, {}),
        (500_000, 6, 8, {}),
    ]
    for n_rows, n_modes, width, options in [(2000, 2, 3, {})] if quick else cases:
        simulation = random_modes(n_rows, n_modes, width)
        X, y = arrays(simulation)
        model, first, warm = timed(partial(fit, jnp.asarray(X), jnp.asarray(y), n_modes, **options))
        from_host = timed(partial(fit, X, y, n_modes, **options)).warm
        on_cpu = timed(partial(fit, X, y, n_modes, devices=jax.devices("cpu")[:1], **options))
        differences.append(nmse(model, on_cpu.result))
        name = ", ".join([f"{n_rows} rows, {n_modes} × {width}", *options.values()])
        seconds = map(duration, (first, warm, from_host, on_cpu.warm))
        yield [name, *seconds, f"{nmse(model, simulation):.1e}", f"{differences[-1]:.0e}"]


def studies(quick: bool) -> Iterator[list[str]]:
    seeds, n_rows = (range(2), 2000) if quick else (range(100), 500_000)
    trials = random_modes(n_rows, seed=seeds)
    models, first, warm = timed(lambda: jsw.fit_many([each.data for each in trials], 2))
    worst = max(map(nmse, models, trials))
    name = f"{len(seeds)} fits of {n_rows} rows"
    yield [name, duration(first), duration(warm), f"worst NMSE {worst:.1e}"]

    def figure3() -> list[Any]:
        trials = massucci2020(n_rows * 4 // 5, snr_db=5, coloured=True, seed=seeds)
        return jsw.select_modes_many([each.data for each in trials], criterion="srm", models=False)

    selections, first, warm = timed(figure3)
    right = f"3 modes in {sum(each.n_modes == 3 for each in selections)} of {len(seeds)}"
    yield ["Figure 3, simulation included", duration(first), duration(warm), right]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="also write the report to this file")
    parser.add_argument("--no-tests", action="store_true", help="only time and compare")
    parser.add_argument("--quick", action="store_true", help="small sizes, on any device")
    given = parser.parse_args()
    if jax.default_backend() == "cpu" and not given.quick:
        parser.error('JAX sees no GPU; install it with: pip install ".[cuda]"')

    status, differences = 0, []
    if not given.no_tests:
        words = [sys.executable, "-m", "pytest", "-q", "-n", "auto"]
        status = subprocess.run(words, cwd=Path(__file__).parents[1]).returncode
    with contextlib.redirect_stdout(io.StringIO()) as report:
        tests = "were not run" if given.no_tests else "FAILED" if status else "passed"
        print(f"{machine()}. The tests {tests}.")
        print_table(
            "One fit",
            ["Problem", "First call", "Warm", "From NumPy", "On the CPU", "NMSE", "NMSE to CPU's"],
            single_fits(given.quick, differences),
        )
        print_table("Many trials", ["Job", "First call", "Warm", "Result"], studies(given.quick))
    print(report.getvalue())
    if given.out:
        given.out.write_text(report.getvalue(), encoding="utf-8")
    return status or int(np.max(differences) > AGREEMENT)


if __name__ == "__main__":
    raise SystemExit(main())
