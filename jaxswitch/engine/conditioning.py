"""The change of coordinates that lets float32 fit data in any units.

The regressors are centred and whitened. A plain linear fit is taken off the outputs, and what is
left is scaled to order one. Every mode moves by the same linear fit, so each residual is the
user's residual divided by its output's scale, and no cost changes its minimum.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

_EPSILON = float(np.finfo(float).eps)
# Rows this many spreads from the median have no say in the coordinates.
_WILD = 50.0
_TRIMMING_ROUNDS = 3
_MANY_WILD, _WIDENING = 0.05, 4.0
_FEW_ROWS = 64
_WELL_CONDITIONED = 1e-4  # The least ratio of variances at which their products keep 12 digits.


@dataclass(frozen=True)
class Conditioning:
    """Conditioned regressors are `whitener @ x`, and outputs `(y − reference @ x) / scale`.

    Attributes:
        whitener: (regressors, regressors), with a row of zeros for each dependent direction.
        colourer: Its inverse on the other directions.
        reference: The plain linear fit, (outputs, regressors).
        scale: The size of what that fit leaves, (outputs,).
        rounding: The size of float64's rounding in a residual, (outputs,).
        dependent: Directions in which the regressors do not vary, (n, regressors), scaled so that
            a row which does vary along one projects onto it by more than 1.
    """

    whitener: np.ndarray
    colourer: np.ndarray
    reference: np.ndarray
    scale: np.ndarray
    rounding: np.ndarray
    dependent: np.ndarray

    @property
    def matrix(self) -> np.ndarray:
        """The whole map, from a column of regressors and outputs to its conditioned form."""
        q, p = self.reference.shape
        matrix = np.zeros((p + q, p + q))
        matrix[:p, :p] = self.whitener
        matrix[p:, :p] = -self.reference / self.scale[:, None]
        matrix[p:, p:] = np.diag(1 / self.scale)
        return matrix

    def to_user(self, theta: np.ndarray) -> np.ndarray:
        """Convert conditioned parameters, (..., outputs, regressors), to the user's units."""
        return self.reference + self.scale[:, None] * theta @ self.whitener

    def from_user(self, theta: np.ndarray) -> np.ndarray:
        """Convert the user's parameters, (..., outputs, regressors), to conditioned ones."""
        return (theta - self.reference) @ self.colourer / self.scale[:, None]


def condition(sample: np.ndarray, n_outputs: int, intercept: bool) -> Conditioning:
    """Find coordinates from a sample, (columns, rows), in a way that wild values cannot spoil.

    A spike in a fast-sampled log looks ordinary in each column and wild only after whitening,
    so trimming and whitening take turns.
    """
    fewest = max(2 * len(sample), sample.shape[1] // 5)
    tame = _tame(sample, 0.0)
    kept = sample if tame.all() or tame.sum() < fewest else sample[:, tame]
    conditioning = _whiten(kept, n_outputs, intercept)
    for _ in range(_TRIMMING_ROUNDS):
        tame = _tame(conditioning.matrix @ kept, 1e-7)
        if tame.all() or tame.sum() < fewest:
            break
        kept = kept[:, tame]
        conditioning = _whiten(kept, n_outputs, intercept)

    # Rows that were trimmed may be the only ones that move a regressor.
    if len(conditioning.dependent) and (needed := excites(conditioning, sample)).any():
        conditioning = _whiten(np.hstack([kept, sample[:, needed]]), n_outputs, intercept)
    return conditioning if kept is sample else _widened(conditioning, sample)


def _widened(conditioning: Conditioning, sample: np.ndarray) -> Conditioning:
    """Widen the scale if many outputs are wild.

    They may be a far mode, and the others one mode whose noise alone sets the scale. Outliers
    scatter by the scale, and would take that mode's place.
    """
    errors = conditioning.matrix[len(conditioning.whitener) :] @ sample
    if (np.abs(errors) < _WILD).all(axis=0).mean() > 1 - _MANY_WILD:
        return conditioning
    return replace(conditioning, scale=_WIDENING * conditioning.scale)


def least_squares(columns: np.ndarray, n_outputs: int, intercept: bool) -> np.ndarray:
    """Fit one linear model to all of (columns, rows), in any units; (outputs, regressors)."""
    with np.errstate(over="ignore", invalid="ignore"):
        return _whiten(columns, n_outputs, intercept).reference


def excites(conditioning: Conditioning, columns: np.ndarray) -> np.ndarray:
    """Which rows, of (columns, rows), vary in a direction that the conditioning has dropped."""
    dependent = conditioning.dependent
    x = columns[: dependent.shape[1]]
    rounding = 1e3 * _EPSILON * (np.abs(dependent) @ np.abs(x))
    return (np.abs(dependent @ x) > 1 + rounding).any(axis=0)


def _tame(columns: np.ndarray, least_spread: float) -> np.ndarray:
    """Which rows lie within `_WILD` median deviations in every column."""
    n = columns.shape[1]
    # Usually a few rows show that all lie far inside, and the others need not be sorted.
    centre, spread = _spread(columns[:, :: n // _FEW_ROWS + 1], least_spread)
    reach = np.maximum(columns.max(axis=1) - centre, centre - columns.min(axis=1))
    if (reach * (4 / _WILD) <= spread).all():
        return np.ones(n, bool)
    centre, spread = _spread(columns, least_spread)
    return (np.abs(columns - centre[:, None]) / _WILD <= spread[:, None]).all(axis=0)


def _spread(columns: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and its median deviation from that. Ties give no spread."""
    n = columns.shape[1]
    centre = np.sort(columns, axis=1)[:, n // 2]
    ordered = np.sort(np.abs(columns - centre[:, None]), axis=1)
    middle = np.minimum((n + (ordered <= least).sum(axis=1)) // 2, n - 1)
    return centre, np.maximum(ordered[np.arange(len(columns)), middle], least)


def _principal_axes(columns: np.ndarray, p: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Decompose the first `p` of (columns, rows), which are of order one.

    Returns:
        Their root mean squares along each axis, the axes as rows, and the other columns'
        covariance with each axis once that is scaled to one.
    """
    n = columns.shape[1]
    products = columns @ columns.T / n
    squares, axes = np.linalg.eigh(products[:p, :p])
    if squares[0] > _WELL_CONDITIONED * squares[-1]:
        singular = np.sqrt(squares)
        return singular, axes.T, axes.T @ products[:p, p:] / singular[:, None]
    # Squaring has lost too many digits. This way takes four times as long, and loses none.
    triangle = np.zeros_like(products)
    triangle[: min(n, len(columns))] = np.linalg.qr(columns.T, mode="r") / np.sqrt(n)
    left, singular, right = np.linalg.svd(triangle[:p, :p])
    return singular, right, left.T @ triangle[:p, p:]


def _whiten(sample: np.ndarray, n_outputs: int, intercept: bool) -> Conditioning:
    p, n = len(sample) - n_outputs, sample.shape[1]
    low, high = sample.min(axis=1), sample.max(axis=1)
    centre = sample.mean(axis=1) if intercept else np.zeros(len(sample))
    centre[p - 1] = 0
    size, spread = np.maximum(high, -low), np.maximum(high - centre, centre - low)
    # A column that varies only by rounding is constant: scaled up, its noise would be fitted.
    varies = spread > 64 * _EPSILON * size
    unit = np.where(varies, spread, np.where(size > 0, size, 1e-150))
    standard = sample - centre[:, None]
    standard *= (varies / unit)[:, None]
    singular, right, explained = _principal_axes(standard, p)

    # Columns that were stored in float32 depend on one another only to its precision.
    some = sample[:, :: n // _FEW_ROWS + 1].clip(-1e38, 1e38)
    single = (some == some.astype(np.float32)).all(axis=1) & (some != np.floor(some)).any(axis=1)
    grain = np.where(single, float(np.finfo(np.float32).eps) / 3, 16 * _EPSILON)
    blur = np.abs(right) @ (grain * np.where(varies, size / unit, 1))[:p] + 16 * _EPSILON * p
    rank = singular > blur
    inverse = np.divide(1, singular, out=np.zeros(p), where=rank)

    standardise = np.diag(1 / unit[:p])
    standardise[:, -1] -= centre[:p] / unit[:p]
    restore = np.diag(unit[:p])
    restore[:, -1] += centre[:p] * unit[p - 1]
    whitener = (inverse[:, None] * right * varies[:p]) @ standardise

    reference = (explained * unit[p:]).T @ whitener
    reference[:, -1] += centre[p:]

    rounding = 4 * _EPSILON * (size[p:] + np.abs(reference) @ size[:p])
    residuals = (sample[p:] - reference @ sample[:p]) / unit[p:, None]
    scale = unit[p:] * np.sqrt(np.mean(residuals**2, axis=1))
    scale = np.maximum(scale, np.maximum(1e-7 * spread[p:], 100 * rounding))
    return Conditioning(
        whitener=whitener,
        colourer=restore @ (right.T * singular * rank),
        reference=reference,
        scale=np.where(scale > 0, scale, 1.0),
        rounding=rounding,
        dependent=(right / (4 * np.sqrt(n) * blur)[:, None])[~rank] @ standardise,
    )
