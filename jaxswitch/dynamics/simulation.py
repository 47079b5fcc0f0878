"""Run a model free: its expected output, or single paths with their own modes and noise.

The rows pass through the kernels in blocks of one size, so one compilation serves every length.
Sampled paths are further runs over the same rows, laid end to end.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxswitch.checks import whole_number
from jaxswitch.data import Dataset
from jaxswitch.dynamics.banded import linear_run
from jaxswitch.dynamics.linear import lags
from jaxswitch.dynamics.prediction import check_modes, mean_mode, measured_regressors, predict
from jaxswitch.dynamics.recursion import Lags, continue_expected_run, own_regressors, shifted
from jaxswitch.engine.kernels import kernel
from jaxswitch.parts import Parts, Reading
from jaxswitch.pytrees import pytree, static

BLOCK = 4096
MAX_SAMPLED_VALUES = 2**28


def first_chances(model: Parts, data: Dataset) -> np.ndarray:
    """Return each mode's probability at the start of a run, (modes,)."""
    record, position, _ = data.runs[0]
    row = Dataset(data.columns[:, :1], data.layout, np.array([[record, position, 1]]))
    return np.exp(model.switching.forecast(row, np.zeros((model.n_modes, 1)))[:, 0])


def simulate(model: Parts, data: Dataset, modes: Any = None) -> np.ndarray:
    """Return the free run without noise, (rows, outputs), of data in the model's layout."""
    theta, na = model.coefficients, lags(data.layout)
    if modes is not None:
        return linear_run(theta, data, check_modes(modes, model.n_modes, len(data)))
    if model.switching.gate is not None:
        return _paths(model, data, None, 1, None)[0] if any(na) else predict(Reading(model, data))
    if (mean := mean_mode(model)) is not None:
        return linear_run(mean[None], data)
    start = first_chances(model, data)
    if not any(na):  # The start is stationary, so without dynamics nothing moves.
        return linear_run(np.tensordot(start, theta, 1)[None], data)
    return _expectation(_Chain(theta, model.switching.transition, start, na), data)


def sample(model: Parts, data: Dataset, modes: Any, paths: Any, seed: Any) -> np.ndarray:
    """Return free runs with drawn modes and noise, (paths, rows, outputs)."""
    paths = whole_number("paths", paths, 1)
    if (size := paths * len(data) * data.n_outputs) > MAX_SAMPLED_VALUES:
        raise ValueError(
            f"paths={paths} of {len(data)} rows make {size} values; "
            f"the limit is {MAX_SAMPLED_VALUES}"
        )
    return _paths(model, data, modes, paths, np.random.default_rng(whole_number("seed", seed)))


@pytree
class _Chain:
    theta: Any
    transition: Any
    start: Any
    na: Lags = static()


@pytree
class _Switch:
    """A model whose mode is the largest of `gate @ [x, 1] + memory[last mode] + push`.

    A given sequence is a push alone, and a piecewise law a gate alone. With log probabilities as
    memory (its last row serves at a restart), Gumbel pushes draw a Markov chain.
    """

    theta: Any
    level: Any
    gate: Any
    memory: Any
    na: Lags = static()


@kernel
def _expected_block(chain: _Chain, moments: Array, x: Array, restart: Array) -> tuple[Array, Array]:
    return continue_expected_run(
        moments, chain.theta, x, restart, chain.na, chain.transition, chain.start
    )


@kernel
def _path_block(switch: _Switch, state: Any, *rows: Array) -> tuple[Any, Array]:
    def step(state: Any, row: tuple[Array, ...]) -> tuple[Any, Array]:
        (past, last), (x, restart, push, noise) = state, row
        regressors = own_regressors(past, x, restart)
        scores = (switch.gate[:, :-1] * regressors).sum(axis=1) + switch.gate[:, -1]
        mode = (scores + switch.memory[jnp.where(restart, -1, last)] + push).argmax()
        y = (switch.theta[mode] * regressors).sum(axis=1) + switch.level[mode] * noise
        return (shifted(regressors, y, switch.na), mode), y

    return lax.scan(step, state, rows)


def _expectation(chain: _Chain, data: Dataset) -> np.ndarray:
    def advance(moments: Any, _: np.ndarray, x: np.ndarray, restart: np.ndarray) -> Any:
        return _expected_block(chain, moments, x, restart)

    return _stream(advance, np.zeros((len(chain.theta), sum(chain.na) + 1)), data, 1)[0]


def _paths(
    model: Parts, data: Dataset, modes: Any, count: int, random: np.random.Generator | None
) -> np.ndarray:
    n, q, p = model.coefficients.shape
    given = None if modes is None else check_modes(modes, n, len(data))
    gate = model.switching.gate if given is None else None
    drawn = given is None and gate is None
    memory = np.zeros((n + 1, n))
    if drawn:
        with np.errstate(divide="ignore"):
            memory = np.log(np.vstack([model.switching.transition, first_chances(model, data)]))
    gate = np.zeros((n, p + 1)) if gate is None else gate
    switch = _Switch(model.coefficients, model.noise.level, gate, memory, lags(data.layout))
    dof = model.noise.dof

    def advance(state: Any, rows: np.ndarray, x: np.ndarray, restart: np.ndarray) -> Any:
        push = np.zeros((BLOCK, n)) if given is None else np.eye(n)[given[rows]]
        noise = np.zeros((BLOCK, q))
        if random is not None:
            push = random.gumbel(size=push.shape) if drawn else push
            is_gaussian = math.isinf(dof)
            noise = (
                random.standard_normal(noise.shape)
                if is_gaussian
                else random.standard_t(dof, noise.shape)
            )
        return _path_block(switch, state, x, restart, push, noise)

    return _stream(advance, (np.zeros(sum(switch.na)), np.int64(0)), data, count)


def _stream(advance: Callable[..., Any], state: Any, data: Dataset, count: int) -> np.ndarray:
    """Pass `count` times over the rows, a block at a time; (count, rows, outputs)."""
    x, restart, total = measured_regressors(data).T, data.restarts, count * len(data)
    result = np.empty((total, data.n_outputs))
    with jax.default_device(host()):
        for first in range(0, total, BLOCK):
            rows = np.arange(first, first + BLOCK) % len(data)
            state, y = jax.device_get(advance(state, rows, x[rows], restart[rows]))
            result[first : first + BLOCK] = y[: total - first]
    return result.reshape(count, len(data), -1)


def host() -> Any:
    """The CPU, which takes a step in less time than an accelerator takes to launch one."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:  # The user has left the CPU out of JAX_PLATFORMS.
        return jax.local_devices()[0]
