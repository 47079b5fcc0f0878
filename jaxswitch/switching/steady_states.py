"""Tell where steady states may be passing for a mode.

In a step test or a closed loop, a system with persistent modes mostly sits in a steady state. The
false mode y[t] = y[t-1] explains the steady states of all the modes at once. A mixture of
independent rows prefers it, since it then need not pay for guessing each row's mode. A Markov chain
hardly pays for that, and so it is seldom misled.

With two or more past outputs, a false mode can also extrapolate. It predicts the output's change
from the last changes, which cancels the modes' offsets and serves all while the input is smooth.
"""

from __future__ import annotations

import math

import numpy as np

from jaxswitch.data import Dataset, Layout
from jaxswitch.engine.problem import Problem
from jaxswitch.estimators.estimate import Estimate
from jaxswitch.estimators.noise import Noise

_COMMON, _MOST = 0.2, 2 / 3
_EXPLAINED = 4.0  # In noise levels.
_VARIED = 3.0  # A mode whose outputs vary by fewer noise levels is merely a constant.
_UNIT_GAIN = 0.05  # How near 1 the weights of a mode's own past outputs sum if it extrapolates.
# Labels that repeat this far beyond chance show modes that persist, and yet take turns too often.
_FLICKERING = (0.4, 0.93)
_SMOOTH = 0.6  # A typical change over a typical deviation, at an autocorrelation of 0.8.
_PAIRS = 1024


def may_be_misled(theta: np.ndarray, noise: Noise, problem: Problem) -> bool:
    """Whether a fit under arbitrary switching shows a sign of a false mode."""
    layout = problem.data.layout
    if has_still_mode(theta, noise, layout, problem.sample):
        return True
    if layout.orders is None or max(layout.orders.na) < 2 or len(theta) == 1:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        if _extrapolates(theta, noise, layout, problem.sample):
            return True
    return _FLICKERING[0] < _persistence(theta, noise, problem.data) < _FLICKERING[1]


def _extrapolates(theta: np.ndarray, noise: Noise, layout: Layout, sample: np.ndarray) -> bool:
    """Whether a mode ignores a smooth output's level, and yet follows it in most rows."""
    channels = np.array([channel for channel, _ in layout.terms])
    own = channels == np.arange(len(layout.outputs))[:, None]
    ignores = np.abs((theta[..., : len(channels)] * own).sum(axis=-1) - 1) < _UNIT_GAIN
    if not ignores.any():
        return False
    x, y = np.split(sample, [theta.shape[-1]])
    serves = (np.abs(y - theta @ x) < _EXPLAINED * noise.level[..., None]).mean(axis=-1) > _MOST
    last = x[own.argmax(axis=1)]  # An output's first lag comes before its others.
    changes, spreads = np.median(np.abs([y - last, y - np.median(y, axis=1)[:, None]]), axis=-1)
    return bool((ignores & serves & (changes < _SMOOTH * spreads)).any())


def _persistence(theta: np.ndarray, noise: Noise, data: Dataset) -> float:
    """Cohen's kappa between the nearest modes of neighbouring rows."""
    first = np.arange(0, data.n_rows - 1, data.n_rows // _PAIRS + 1)
    rows = np.asarray(data.columns.take(np.append(first, first + 1), axis=1), float)
    now, then = noise.log_densities(theta, rows)[0].argmax(axis=0).reshape(2, -1)
    chance = np.square(np.bincount(now) / len(now)).sum()
    return float(((now == then).mean() - chance) / (1 - chance + 1e-9))


def has_still_mode(
    theta: np.ndarray, noise: Noise, layout: Layout, sample: np.ndarray, share: float = _COMMON
) -> bool:
    """Whether a mode with over `share` of the rows predicts little but the last output again."""
    if layout.orders is None or not all(layout.orders.na) or len(theta) == 1:
        return False
    x = sample[: theta.shape[-1]]
    last = x[[layout.terms.index((output, 1)) for output in range(len(layout.outputs))]]
    with np.errstate(over="ignore", invalid="ignore"):
        predictions, precision = theta @ x, 1 / noise.level[..., None]
        errors = np.square((sample[len(x) :] - predictions) * precision).mean(axis=1)
        change = np.square((predictions - last) * precision).mean(axis=1)
    owned = (errors == errors.min(axis=0)) & (errors < _EXPLAINED**2)
    still = np.where(owned, change, 0).sum(axis=1) < owned.sum(axis=1)
    return any(
        rows.mean() > share and (last[:, rows].std(axis=1) > _VARIED * level).any()
        for rows, level in zip(owned[still], noise.level[still], strict=True)
    )


def farthest_mode(theta: np.ndarray, chain: Estimate, sample: np.ndarray) -> float:
    """How many noise levels a mode's predictions lie from all the chain's, at most."""
    x, y = np.split(sample, [theta.shape[-1]])
    level = chain.noise.level[..., None]
    with np.errstate(over="ignore", invalid="ignore"):
        x = x[:, np.abs((y - chain.theta @ x) / level).max(axis=1).min(axis=0) < _EXPLAINED]
        squares = np.square((theta[:, None] - chain.theta) @ x / level).sum(axis=-1)
    return math.sqrt(squares.max(axis=-1).min(axis=1).max() / max(x.shape[1], 1))
