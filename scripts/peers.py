"""Run another package on saved data, and print its time and its answer as JSON.

    python scripts/peers.py NAME DATA.npz N_MODES

Peers need environments of their own, so this file imports nothing from jaxswitch. Each gets ten
starts where it takes them, and its time leaves out imports, reading and compilation. One that
needs under a second is run again, for the same warm median as jaxswitch's.
"""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from timing import warm_median

STARTS = 10
Result = dict[str, Any]

_FLEXMIX = """
suppressMessages(library(flexmix))
given <- commandArgs(TRUE); width <- as.integer(given[2]); k <- eval(parse(text = given[3]))
d <- as.data.frame(matrix(readBin(given[1], "double", file.size(given[1]) / 8), ncol = width))
names(d)[width] <- "y"
run <- function() system.time(fit <<- if (length(k) == 1) {
  initFlexmix(y ~ 0 + ., data = d, k = k, nrep = 10, init = list(name = "cem.em"), verbose = FALSE)
} else {
  getModel(stepFlexmix(y ~ 0 + ., data = d, k = k, nrep = 1, verbose = FALSE), "BIC")
})[["elapsed"]]
set.seed(0); seconds <- run()
if (seconds < 1) { set.seed(0); seconds <- run() }  # Each R process is new, so warm it here.
cat(seconds, parameters(fit)[seq_len(width - 1), ])
"""


def bayesml(X: np.ndarray, y: np.ndarray, n_modes: int) -> Result:
    from bayesml import linearregressionmixture

    started = time.perf_counter()
    model = linearregressionmixture.LearnModel(n_modes, X.shape[1], seed=0)
    model.update_posterior(X, y, num_init=STARTS)
    return {"seconds": time.perf_counter() - started, "theta": model.hn_mu_vecs}


def flexmix(X: np.ndarray, y: np.ndarray, n_modes: int | str) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        script, data = Path(folder, "fit.R"), Path(folder, "data")
        script.write_text(_FLEXMIX)
        np.vstack([X.T, y]).tofile(data)
        words = ["Rscript", str(script), str(data), str(X.shape[1] + 1), str(n_modes)]
        seconds, *theta = map(float, subprocess.check_output(words).split())
    return {"seconds": seconds, "theta": np.reshape(theta, (-1, X.shape[1]))}


def step_flexmix(X: np.ndarray, y: np.ndarray, max_modes: int) -> Result:
    """One start for each number of modes, and the best by BIC."""
    return flexmix(X, y, f"1:{max_modes}")


def em_fit(X: np.ndarray, y: np.ndarray, n_modes: int) -> Result:
    from em import EM

    started = time.perf_counter()
    model = EM("linear-regression").train(X, n_groups=n_modes, n_init=STARTS, y=y)
    return {"seconds": time.perf_counter() - started, "theta": model.params_[:, 1:-1]}


def statsmodels(X: np.ndarray, y: np.ndarray, n_modes: int) -> Result:
    from statsmodels.tsa.api import MarkovRegression

    started = time.perf_counter()
    model = MarkovRegression(y, n_modes, trend="n", exog=X, switching_variance=True)
    fit = model.fit(search_reps=STARTS, cov_type="none")
    theta = [fit.params[model.parameters[mode, "exog"]] for mode in range(n_modes)]
    return {"seconds": time.perf_counter() - started, "theta": theta}


def dynamax(X: np.ndarray, y: np.ndarray, n_modes: int) -> Result:
    import jax
    from dynamax.hidden_markov_model import LinearRegressionHMM

    model = LinearRegressionHMM(n_modes, X.shape[1], 1)
    _, properties = model.initialize(jax.random.key(0))
    inputs, outputs = jax.numpy.asarray(X), jax.numpy.asarray(y[:, None])
    # Compiled once for all the starts, which is kinder than calling fit_em for each.
    run = jax.jit(lambda start: model.fit_em(start, properties, outputs, inputs, 30, False))
    starts = [model.initialize(jax.random.key(seed))[0] for seed in range(STARTS)]
    run = run.lower(starts[0]).compile()
    started = time.perf_counter()
    fits = [jax.block_until_ready(run(start)) for start in starts]
    best, _ = max(fits, key=lambda fit: np.nan_to_num(fit[1][-1], nan=-np.inf))
    return {"seconds": time.perf_counter() - started, "theta": best.emissions.weights[:, 0]}


def parc(X: np.ndarray, y: np.ndarray, n_modes: int) -> Result:
    """Fit the first half of the rows, and give the error on the second."""
    from pyparc.parc import PARC

    (X, X_test), (y, y_test) = np.split(X, 2), np.split(y, 2)
    started = time.perf_counter()
    model = PARC(K=n_modes, alpha=1e-4, maxiter=15)
    model.fit(X, y)
    seconds = time.perf_counter() - started
    return {"seconds": seconds, "rmse": np.std(model.predict(X_test)[0].ravel() - y_test)}


# Each peer's function, and the module that shows it to be installed; None stands for R.
PEERS: dict[str, tuple[Callable[..., Result], str | None]] = {
    "BayesML": (bayesml, "bayesml"),
    "flexmix": (flexmix, None),
    "stepFlexmix": (step_flexmix, None),
    "em-fit": (em_fit, "em"),
    "statsmodels": (statsmodels, "statsmodels"),
    "dynamax": (dynamax, "dynamax"),
    "PARC": (parc, "pyparc"),
}


def run(name: str, X: np.ndarray, y: np.ndarray, n_modes: int) -> Result | None:
    """Run a peer in the first Python that has it: this one, or one listed in PEER_PYTHONS.

    `X` and `y` may have a leading axis over data sets, whose times are summed.
    """
    others = filter(None, os.environ.get("PEER_PYTHONS", "").split(os.pathsep))
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data.npz")
        np.savez(data, X=X, y=y)
        for python in (sys.executable, *others):
            words = [python, __file__, name, str(data), str(n_modes)]
            done = subprocess.run(words, capture_output=True, text=True)
            if done.returncode:
                print(f"{name} failed: {done.stderr.strip()[-200:]}", file=sys.stderr)
            elif done.stdout:
                return json.loads(done.stdout)
    return None


def main(name: str, path: str, n_modes: str) -> None:
    function, module = PEERS[name]
    if not (shutil.which("Rscript") if module is None else importlib.util.find_spec(module)):
        return
    X, y = map(np.load(path).get, "Xy")
    datasets = list(zip(X, y, strict=True)) if X.ndim == 3 else [(X, y)]

    def fit_all() -> Result:
        results = [function(*data, int(n_modes)) for data in datasets]
        return results[0] | {"seconds": sum(result["seconds"] for result in results)}

    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(sys.stderr):
        total = fit_all()
        if total["seconds"] < 1:
            total["seconds"] = warm_median(lambda: fit_all()["seconds"])
    print(json.dumps(total, default=lambda array: np.asarray(array).tolist()))


if __name__ == "__main__":
    main(*sys.argv[1:])
