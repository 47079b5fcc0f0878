"""Tell where steady states may be passing for a mode.

In a step test or a closed loop, a system with persistent modes mostly sits in a steady state. The
false mode y[t] = y[t-1] explains the steady states of all the modes at once. A mixture of
independent rows prefers it, since it then need not pay for guessing each row's mode. A Markov chain
hardly pays for that, and so it is seldom misled.
"""

from __future__ import annotations

import numpy as np

from jaxswitch.data import Layout
from jaxswitch.estimators.noise import Noise

_COMMON = 0.2
_EXPLAINED = 4.0  # In noise levels.
_VARIED = 3.0  # A mode whose outputs vary by fewer noise levels is merely a constant.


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
