"""The observed information: minus the Hessian of the log-likelihood, with the modes summed out.

For a sum over sequences of modes, L = Σ p, the Hessian of ln L is E[∇²p / p] − s sᵀ. The mean is
over the sequences given the outputs, and s is the score. This is Louis's identity: what is lost
by not knowing the modes is in it exactly, and it takes one pass over the rows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxswitch.information.densities import Densities
from jaxswitch.information.switching import ChainTerms, IndependentTerms
from jaxswitch.switching import Law, Markov

# Enough rows at a time to keep products efficient, and few enough to stay in the cache.
_FEWEST_ROWS, _MOST_ROWS, _VALUES_AT_ONCE = 256, 4096, 2**17


class Observed(NamedTuple):
    """The curvature and the slopes of a log-likelihood, in its free parameters.

    Attributes:
        information: (parameters, parameters), the coefficients first.
        series: The residuals as in `Slopes`, above the `scores`; (outputs + parameters, rows).
        leverage: As in `Slopes`, for all the rows.
    """

    information: np.ndarray
    series: np.ndarray
    leverage: np.ndarray

    @property
    def n_outputs(self) -> int:
        return len(self.series) - len(self.information)

    @property
    def scores(self) -> np.ndarray:
        """The gradient of each row's log density given the earlier rows, (parameters, rows)."""
        return self.series[self.n_outputs :]


def observe(densities: Densities) -> Observed:
    """Pass over all the rows."""
    law, places, n_rows = densities.model.switching, densities.places, densities.data.n_rows
    if not isinstance(law, Markov) and type(law).hindsight is not Law.hindsight:
        raise ValueError(f"there are no standard errors for {law.name} switching, which has memory")
    terms = (
        ChainTerms(law, densities) if isinstance(law, Markov) else IndependentTerms(law, densities)
    )
    free = np.concatenate([densities.free, np.ones(terms.n_parameters, bool)])
    q = densities.data.n_outputs
    half, series = np.zeros((len(free), len(free))), np.empty((q + free.sum(), n_rows))
    bend, leverage = np.zeros((*places.shape, places.shape[1])), np.zeros_like(densities.to_user)
    step = min(max(_VALUES_AT_ONCE // len(free), _FEWEST_ROWS), _MOST_ROWS)
    for start in range(0, n_rows, step):
        rows = slice(start, start + step)
        slopes = densities.slopes(rows)
        bend += slopes.bend
        leverage += slopes.leverage
        series[:q, rows] = slopes.residual
        series[q:, rows] = terms.add(half, slopes.score, rows)[free]
    hessian = half + half.T
    np.add.at(hessian, (places[:, :, None], places[:, None]), bend)
    totals = terms.independent_sums(series[q:])
    return Observed(totals @ totals.T - hessian[np.ix_(free, free)], series, leverage)
