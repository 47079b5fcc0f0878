"""How often 95% intervals hold the true value: the table in docs/uncertainty.md."""

import warnings

import numpy as np
from scipy.signal import lfilter

import jaxswitch as jsw

APART, CROSSING, OVERLAPPING = [[1, 9], [-1, -9]], [[1, 0], [-1, 0.5]], [[1, 0], [0.3, 0.5]]
# Each mode's slope and intercept, the switching law, and the row of the table.
CASES = {
    "separate": (APART, "arbitrary", "Separate modes"),
    "overlapping": (OVERLAPPING, "arbitrary", "Overlapping modes"),
    "t noise": (CROSSING, "arbitrary", "Student-t noise, 3 degrees of freedom"),
    "outliers": (CROSSING, "arbitrary", "20% outliers"),
    "coloured": (CROSSING, "arbitrary", "Noise and regressor autocorrelated at 0.8"),
    "markov": (OVERLAPPING, "markov", "Markov, overlapping modes"),
    "coloured markov": (CROSSING, "markov", "Markov, autocorrelated at 0.8"),
    "jump": ([[1, 0], [-1, 2]], "piecewise", "Piecewise, with a jump"),
    "hinge": ([[1, 0], [-1, 0]], "piecewise", "Piecewise, continuous"),
}


def simulate(case, seed=0, n_rows=2000):
    """Return the regressor and the output of one trial."""
    rng, (lines, law, _) = np.random.default_rng(seed), CASES[case]
    x, noise = rng.normal(size=(2, n_rows))
    if case.startswith("coloured"):
        x, noise = lfilter([0.6], [1, -0.8], [x, noise])
    if case == "t noise":
        noise = rng.standard_t(3, n_rows)
    draws = rng.random(n_rows)
    modes = {"arbitrary": draws < 0.4, "markov": np.cumsum(draws < 0.03) % 2, "piecewise": x > 0}
    slope, intercept = np.take(lines, modes[law], axis=0).T
    y = slope * x + intercept + 0.5 * noise
    if case == "outliers":
        y = np.where(rng.random(n_rows) < 0.2, rng.uniform(-10, 10, n_rows), y)
    return x, y


def coverage(case, seeds):
    """Return the share of intervals that cover, and how many fits warned and so gave none."""
    (lines, law, _), hits = CASES[case], []
    for seed in seeds:
        with warnings.catch_warnings(action="ignore", category=jsw.FitWarning):
            model = jsw.fit(jsw.regression(*simulate(case, seed)), 2, switching=law)
        if not model.report.notes:
            low, high = model.intervals()[:, np.argsort(-model.theta[:, 0])]
            hits.append((low < lines) & (lines < high))
    return np.mean(hits), len(seeds) - len(hits)


def rows(seeds):
    for case, (*_, label) in CASES.items():
        covered, n_warned = coverage(case, seeds)
        yield label, f"{covered:.1%}" + f" ({n_warned} fits warned)" * bool(n_warned)


if __name__ == "__main__":
    from reproduction import options, print_table

    chosen = options(__doc__, trials=400)
    print_table(f"Coverage in {chosen.trials} trials.", ["Case", "Covered"], rows(chosen.seeds))
