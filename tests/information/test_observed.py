"""The information matrix, against second differences of `Model.score`."""

from dataclasses import replace

import numpy as np
import pytest

import jaxswitch as jsw
from jaxswitch.engine.screening import SetAside
from jaxswitch.estimators.noise import Noise
from jaxswitch.information import observed
from jaxswitch.information.densities import Densities
from jaxswitch.model import Model, Report
from jaxswitch.switching import Arbitrary, Markov, Piecewise

SHARES = np.array([0.5, 0.3, 0.2])
LAWS = {
    "arbitrary": Arbitrary(SHARES),
    "markov": Markov(SHARES, np.array([[0.8, 0.15, 0.05], [0.3, 0.6, 0.1], [0.2, 0.5, 0.3]])),
    "piecewise": Piecewise(SHARES, np.array([[0, 0, 0], [30.0, 0, -9], [-30, 0, -20]])),
}


def some_model(law, n_outputs, robust, pooled):
    """The identity holds at any parameters, so these are not fitted."""
    rng = np.random.default_rng(0)
    data = jsw.regression(rng.normal(size=160), rng.standard_t(4, size=(160, n_outputs)))
    data = data.take(np.delete(np.arange(160), [20, 22, 90]))
    level = np.ones((3, 1)) if pooled else np.array([[0.7], [1.0], [1.4]])
    noise = Noise(
        level * np.ones(n_outputs),
        5.0 if robust else np.inf,
        0.1 * robust,
        np.zeros((n_outputs, 2)),
        np.full(n_outputs, 3.0),
    )
    report = Report("mixture", None, pooled, 157, 0, SetAside(), 0.0, None, True, 1, 1, ())
    return Model(rng.normal(size=(3, n_outputs, 2)) / 2, data.layout, noise, law, report, data)


def moved(model, densities, step):
    """Take a step in the free parameters."""
    own = np.zeros(len(densities.free))
    own[densities.free], rest = np.split(step, [densities.free.sum()])
    own, noise, law = own[densities.places], model.noise, model.switching
    _, q, p = model.coefficients.shape
    change = own[:, : q * p].reshape(-1, q, p) @ densities.to_user.mT * noise.level[..., None]
    if isinstance(law, Markov):
        matrix, others = np.zeros((3, 3)), law.matrix < law.matrix.max(axis=1, keepdims=True)
        matrix[others] = rest
        matrix[~others] = -matrix.sum(axis=1)
        law = Markov(SHARES, law.matrix + matrix)
    elif isinstance(law, Arbitrary):
        odds = law.shares * np.exp(np.r_[rest, 0])
        law = Arbitrary(odds / odds.sum())
    noise = replace(
        noise,
        level=noise.level * np.exp(own[:, q * p : -2]),
        dof=1 / (1 / noise.dof + own[0, -2]) if np.isfinite(noise.dof) else np.inf,
        outlier_share=noise.outlier_share + own[0, -1],
    )
    return replace(model, coefficients=model.coefficients + change, noise=noise, switching=law)


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize(("n_outputs", "robust", "pooled"), [(2, True, False), (1, False, True)])
def test_information_and_scores_are_derivatives_of_the_likelihood(
    law, n_outputs, robust, pooled, monkeypatch
):
    monkeypatch.setattr(observed, "_MOST_ROWS", 70)
    model = some_model(LAWS[law], n_outputs, robust, pooled)
    densities = Densities(model)
    found, h = observed.observe(densities), 1e-4
    assert len(found.information) == (
        3 * n_outputs * 2 + n_outputs * (1 if pooled else 3) + 2 * robust
    ) + LAWS[law].n_parameters * (law != "piecewise")

    early = model.data.take(slice(100))
    for direction in np.random.default_rng(1).normal(size=(8, len(found.information))) / 3:
        ahead, behind = (moved(model, densities, sign * h * direction) for sign in (1, -1))
        bend = (ahead.score() - 2 * model.score() + behind.score()) / h**2
        assert direction @ found.information @ direction == pytest.approx(-bend, rel=1e-4, abs=1e-3)
        slope = (ahead.score(early) - behind.score(early)) / (2 * h)
        assert found.scores[:, :100].sum(axis=1) @ direction == pytest.approx(slope, abs=1e-4)


def test_a_blurred_partition_is_refused():
    model = some_model(Piecewise(SHARES, LAWS["piecewise"].scores / 30), 1, False, True)
    with pytest.raises(ValueError, match="the regressors do not decide the mode"):
        model.intervals()
