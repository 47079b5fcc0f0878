"""Fit the mixture, or only its noise model."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from jaxswitch.engine.descent import stack
from jaxswitch.engine.polish import polish
from jaxswitch.engine.problem import Batch
from jaxswitch.engine.starts import points_at
from jaxswitch.estimators.conclusion import conclude
from jaxswitch.estimators.estimate import Estimate, Settings
from jaxswitch.estimators.exploration import conditioned, mixtures, search_mixtures
from jaxswitch.estimators.posing import repose, with_second_look
from jaxswitch.optimizers.alternating import Alternating


def maximise_likelihood(batch: Batch, settings: Settings) -> list[Estimate]:
    """Fit the mixture to each problem."""
    search = partial(search_mixtures, settings=settings)
    return with_second_look(search, batch, settings, lambda estimate: estimate)


def fit_noise(batch: Batch, thetas: list[np.ndarray], settings: Settings) -> list[Estimate]:
    """Fit the noise and the shares around given parameters, which are in the user's units."""
    batch = repose(batch, settings)
    objectives = [replace(each, fit_theta=0.0) for each in mixtures(batch, settings)]
    objective = stack(objectives)
    points = points_at(batch, objective, conditioned(batch, thetas))
    found = polish(batch, objective, Alternating(), points)
    return [
        replace(conclude(batch, index, objectives[index], found[index]), theta=theta)
        for index, theta in enumerate(thetas)
    ]
