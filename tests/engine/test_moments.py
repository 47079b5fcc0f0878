import numpy as np

from jaxswitch.engine.moments import moment_starts
from jaxswitch.engine.placement import Placement
from jaxswitch.engine.problem import Batch, prepare
from jaxswitch.systems import random_modes


def test_two_modes_start_along_their_true_difference():
    simulation = random_modes(2000, 2, 20)
    problem = prepare(simulation.data, 2048, 0)
    batch = Batch.of([problem], Placement.choose(simulation.data.columns))
    theta = moment_starts(batch, (4, 1, 20), 2, 3, np.random.default_rng(0)).theta[0, :, :, 0]
    truth = np.subtract(*problem.conditioning.from_user(simulation.theta[:, None])[:, 0])
    found = theta[:, 0] - theta[:, 1]
    assert (
        np.abs(found @ truth) > 0.85 * np.linalg.norm(found, axis=1) * np.linalg.norm(truth)
    ).all()
    assert not theta[:, 2:].any()
