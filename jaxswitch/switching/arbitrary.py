"""Arbitrary switching: nothing foretells a row's mode but how common each mode is."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.engine.problem import Batch
from jaxswitch.estimators import ESTIMATORS
from jaxswitch.estimators.estimate import Estimate, Settings
from jaxswitch.switching.law import Law
from jaxswitch.switching.markov.search import fit_chains
from jaxswitch.switching.steady_states import farthest_mode, may_be_misled

_PERSISTENT = 0.9
_MOVED = 2.0  # In noise levels.


@dataclass(frozen=True, eq=False)
class Arbitrary(Law):
    """Each row draws its mode by itself, with probabilities `shares`."""

    name: ClassVar[str] = "arbitrary"

    @classmethod
    def estimate(cls, batch: Batch, settings: Settings) -> list[tuple[Estimate, Self]]:
        estimates = ESTIMATORS[settings.estimator](batch, settings)
        if not settings.counts_all_rows and settings.searches:
            estimates = [
                _mended(batch, index, each, settings) for index, each in enumerate(estimates)
            ]
        return [(each, cls(each.shares)) for each in estimates]

    def forecast(self, data: Dataset, evidence: np.ndarray) -> np.ndarray:
        return np.broadcast_to(np.log(self.shares)[:, None], evidence.shape)

    def reordered(self, order: np.ndarray) -> Self:
        return type(self)(self.shares[order])


def _mended(batch: Batch, index: int, estimate: Estimate, settings: Settings) -> Estimate:
    """Take one problem's modes from a Markov chain, if that shows the estimate to be misled."""
    problem = batch.problems[index]
    if not may_be_misled(estimate.theta, estimate.noise, problem):
        return estimate
    batch = batch.only(index)
    ((chain, transition),) = fit_chains(batch, settings)
    lasting = chain.spare_mode is None and chain.shares @ np.diag(transition) >= _PERSISTENT
    # A mode that the chain finds too is real, as where a valve shuts or a tank integrates.
    if not lasting or farthest_mode(estimate.theta, chain, problem.sample) < _MOVED:
        return estimate
    return replace(
        chain,
        log_likelihood=None,
        notes=(
            "the log is smooth or mostly steady states, which misleads arbitrary switching, so "
            "these modes were found with switching='markov'; use that for forecasts and standard "
            "errors",
        ),
    )
