"""The algebraic estimator: one polynomial that vanishes on all modes, then its gradients.

With z = (x, y), noise-free rows satisfy P(z) = ∏ⱼ (y − θⱼᵀx) = 0 whatever their mode. P is linear
in the monomials of degree n (the Veronese embedding), so least squares finds it. Where only
factor j vanishes, the gradient of P is parallel to (−θⱼ, 1).

All of this runs on the host in float64: the normal equations need every digit.
"""

from __future__ import annotations

import contextlib

import numpy as np
from numpy.typing import ArrayLike

from jaxswitch.estimators.veronese import count, gram, moments, monomials, products, veronese

MAX_GRAM_BYTES = 2**30
MAX_MODES = 20  # Monomials of a higher degree are dependent to within float64 rounding.
_LINES, _SCORING_ROWS = 64, 2048


def algebraic(X: ArrayLike, y: ArrayLike, n_modes: int) -> np.ndarray:
    """Estimate the modes' parameters in closed form; exact when there is no noise.

    The polynomial's coefficient of yⁿ is held at one, so its sum of squares is the squared-loss
    PE cost (Remark 1 of the 2011 paper), and no estimate is divided by a near-zero coefficient.
    Rows far longer than the others are shrunk first.

    Args:
        X: Finite regressors, (rows, regressors), best whitened. An intercept is a column.
        y: One finite output, (rows,).
        n_modes: The number of modes.

    Returns:
        Finite parameters, (n_modes, regressors), in float64 and in no particular order.

    Raises:
        ValueError: If the arrays are invalid, there are fewer rows than the polynomial has free
            coefficients, or its normal equations would take more than 1 GiB.
    """
    X, y = np.asarray(X, np.float64), np.asarray(y, np.float64)
    _check(X, y, n_modes)
    # Taking the common trend out of y shifts all modes alike, and keeps the monomials apart.
    trend = np.linalg.lstsq(X.T @ X, y @ X, rcond=None)[0]
    Z = np.empty((X.shape[1] + 1, len(y)))
    Z[:-1], Z[-1] = X.T, y - X @ trend
    sample = np.random.default_rng(0).choice(len(y), min(len(y), _SCORING_ROWS), replace=False)
    scales = np.array([_typical(values) for values in np.abs(Z[:, sample])])
    Z /= scales[:, None]
    # A row's weight grows as its length to the power 2n, so one long row would drown the rest.
    # Shrinking it keeps it on its mode's hyperplane.
    lengths = np.sqrt(np.einsum("vr,vr->r", Z, Z))
    Z /= np.maximum(lengths, 2 * _typical(lengths[sample]))

    candidates = differentiate(fit_polynomial(Z, n_modes), Z[:-1, sample[:_LINES]], n_modes)
    # Noise spoils the gradients most near where modes cross, so the data choose the line.
    X_sample, y_sample = Z[:-1, sample], Z[-1, sample]
    errors = [np.abs(y_sample - theta @ X_sample).min(axis=0).sum() for theta in candidates]
    return trend + candidates[np.argmin(errors)] * scales[-1] / scales[:-1]


def fit_polynomial(Z: np.ndarray, degree: int) -> np.ndarray:
    """Return the c, ending in 1, with the least sum of squares of `c @ veronese(Z, degree)[-1]`."""
    sums = moments(Z, degree)
    # The smallest ridge is mere rounding. The others serve where the data hold fewer modes or
    # regressors than were asked for, and many polynomials fit equally well.
    for ridge in (1e-15, 1e-12, 1e-9, 1e-6):
        with contextlib.suppress(np.linalg.LinAlgError):
            return _solve_monic(*gram(sums, len(Z), degree), ridge)
    raise ValueError("X and y span too many orders of magnitude for the algebraic estimator")


def differentiate(coefficients: np.ndarray, X: np.ndarray, degree: int) -> np.ndarray:
    """Read the modes off the polynomial's gradient at its roots in y, for each column of `X`.

    Each line of fixed x meets every mode once, however few rows the mode has.

    Returns:
        One estimate for each line, (lines, modes, regressors).
    """
    p, lines = X.shape
    companion = np.tile(np.eye(degree, k=-1), (lines, 1, 1))
    start = 0
    for power, embedding in enumerate(veronese(X, degree)[:0:-1]):
        companion[:, power, -1] = -coefficients[start : start + len(embedding)] @ embedding
        start += len(embedding)
    roots = np.linalg.eigvals(companion)
    points = np.vstack([np.repeat(X, degree, axis=1), roots.ravel()])

    lower = monomials(p + 1, degree - 1)
    powers = (lower[:, :, None] == np.arange(p + 1)).sum(axis=1) + 1
    derivatives = powers * coefficients[products(p + 1, degree - 1, 1)]
    gradients = derivatives.T @ veronese(points, degree - 1)[-1]
    # A repeated root has no slope in y. Its estimate is left at zero, the common trend.
    is_simple = np.abs(gradients[-1]) > 1e-12 * np.abs(gradients).max(axis=0) + 1e-300
    theta = np.where(is_simple, -gradients[:-1] / np.where(is_simple, gradients[-1], 1), 0)
    return theta.real.T.reshape(lines, degree, p)


def _solve_monic(matrix: np.ndarray, order: np.ndarray, ridge: float) -> np.ndarray:
    """Minimise cᵀ matrix c with the last of c held at one. Overwrites `matrix`."""
    from scipy.linalg import cho_factor, cho_solve

    right_side = -matrix[-1]
    # Uncoupling yⁿ from the rest solves for the others without a second copy of the matrix.
    matrix[-1], matrix[:, -1] = 0, 0
    diagonal = matrix.diagonal()
    np.fill_diagonal(matrix, np.where(diagonal > 0, diagonal * (1 + ridge), 1))
    factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    coefficients = np.empty(len(order))
    coefficients[order] = cho_solve(factor, right_side, check_finite=False)
    coefficients[-1] = 1
    return coefficients


def _typical(sizes: np.ndarray) -> float:
    """Return a large but ordinary size, which neither idle rows nor a few wild ones can set."""
    return float(np.quantile(sizes[sizes > 0], 0.9)) if sizes.any() else 1.0


def _check(X: np.ndarray, y: np.ndarray, n_modes: int) -> None:
    if X.ndim != 2 or not X.shape[1] or y.shape != X.shape[:1]:
        raise ValueError(
            "the algebraic estimator takes X of shape (rows, regressors) and one output y of "
            f"shape (rows,), got {X.shape} and {y.shape}"
        )
    if not isinstance(n_modes, int | np.integer) or not 1 <= n_modes <= MAX_MODES:
        raise ValueError(
            f"n_modes must be from 1 to {MAX_MODES} for the algebraic estimator, got {n_modes!r}"
        )
    rows, p = X.shape
    columns = count(p + 1, n_modes)
    problem = f"the algebraic estimator embeds {n_modes} modes of {p} regressors in {columns:,}"
    if 8 * columns**2 > MAX_GRAM_BYTES:
        raise ValueError(
            f"{problem} columns, whose normal equations need {8 * columns**2 / 2**30:,.1f} GiB of "
            f"memory; the limit is {MAX_GRAM_BYTES / 2**30:g} GiB. Use estimator='pe' instead"
        )
    if rows < columns - 1:
        raise ValueError(
            f"{problem} columns, so it needs at least {columns - 1:,} rows, got {rows:,}"
        )
    if not (np.isfinite(X).all() and np.isfinite(y).all()):
        raise ValueError("X and y must be finite for the algebraic estimator")
