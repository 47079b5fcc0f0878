import numpy as np
import pytest

from jaxswitch.switching.piecewise.curvature import is_flat


def region(seed, n_regressors, bend):
    """Half a space of skewed regressors, one of them constant, and two outputs."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n_regressors, 800))
    z[0] = np.abs(z[0])
    x = np.vstack([rng.normal(size=(n_regressors, n_regressors)) @ z + 100, np.ones(800)])
    y = rng.normal(size=(2, len(x))) @ x + [[1e-3], [5]] * rng.normal(size=(2, 800))
    y[0] += 1e-3 * bend * z[-1] ** 2
    return x, y


@pytest.mark.parametrize("n_regressors", [1, 4, 12])
def test_planes_pass_and_a_bend_of_half_the_noise_does_not(n_regressors):
    assert np.mean([is_flat(*region(seed, n_regressors, 0)) for seed in range(40)]) >= 0.95
    assert not any(is_flat(*region(seed, n_regressors, 0.6)) for seed in range(10))


def test_a_few_rows_prove_nothing():
    assert not is_flat(*(each[:, :20] for each in region(0, 4, 0)))
