"""The two terms of J(C), equation (24), for several models in one pass over the data."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxswitch.bounds import theorems
from jaxswitch.bounds.arguments import checked_output_bound, checked_radii, checked_theta
from jaxswitch.bounds.blocks import Blocks, cut
from jaxswitch.checks import whole_number
from jaxswitch.data import Dataset
from jaxswitch.engine.placement import Placement
from jaxswitch.precision import double_precision

_ROWS_AT_ONCE, _WIDE_ROWS = 2048, 2**20


@dataclass(frozen=True, eq=False)
class StructuralRisk:
    """The terms of J(C) for each candidate, in the units of |y|^p.

    Attributes:
        empirical_risk: Shape (n_candidates,): the error of the clipped model.
        penalty: Shape (n_candidates,): ε(f, C), or inf where the radius passes the grid.
        radius: Shape (n_candidates,): the radius, rounded up to the grid.
        output_bound: M.
        n_blocks: μ.
    """

    empirical_risk: np.ndarray
    penalty: np.ndarray
    radius: np.ndarray
    output_bound: float
    n_blocks: int

    @property
    def scores(self) -> np.ndarray:
        """J for each candidate; the lowest wins."""
        return self.empirical_risk + self.penalty


def structural_risk(
    thetas: Sequence[Any],
    data: Dataset,
    *,
    p: int = 1,
    block_length: int = 2,
    output_bound: float | None = None,
    radii: Any = None,
) -> StructuralRisk:
    """Compute the criterion (24) for models with any numbers of modes.

    This ranks models and guarantees nothing, so M may come from the data.

    Args:
        thetas: The candidates, each of shape (n_modes, n_regressors), in the user's units.
        data: One output. Data on an accelerator stays there.
        p: The power of the loss, 1 or 2.
        block_length: a. Rows after each run's last whole pair of blocks are left out.
        output_bound: M; None means max |y|.
        radii: The radius grid; None means `DEFAULT_RADII`.

    Returns:
        Both terms for each candidate.

    Raises:
        ValueError: If there are several outputs, a shape is wrong, no run holds a pair of
            blocks, the data passes `output_bound`, or every radius passes the grid.
    """
    blocks = cut(data.runs[:, 2], whole_number("block_length", block_length, 1))
    found = measure(thetas, data, blocks, output_bound, checked_radii(radii), p)
    return StructuralRisk(
        found.risk,
        found.complexity,
        found.radius,
        float(found.largest_output if output_bound is None else output_bound),
        int(blocks.sample.sum()),
    )


class Measures(NamedTuple):
    """What the bounds need of the data. The first three have an entry for each candidate."""

    risk: Any
    complexity: Any
    radius: Any
    largest_output: Any


def measure(
    thetas: Sequence[Any],
    data: Dataset,
    blocks: Blocks,
    output_bound: float | None,
    radii: np.ndarray,
    p: int,
) -> Measures:
    """Check the arguments and measure each candidate on the blocks, in float64."""
    if data.n_outputs != 1:
        raise ValueError(f"the bounds hold for one output, but the data has {data.n_outputs}")
    p = whole_number("p", p, 1, 2)
    limit = math.inf if output_bound is None else checked_output_bound(output_bound)
    models = [checked_theta(theta, data.n_regressors) for theta in thetas]
    if not models:
        raise ValueError("thetas must hold at least one model")
    norms = np.array([_radius_from_above(theta) for theta in models])
    if norms.min() > radii.max():
        raise ValueError(
            f"the model's radius, {norms.min():.6g}, passes the grid, which ends at "
            f"{radii.max():.6g}; give `radii` that reach further"
        )
    counts = np.array([len(theta) for theta in models])
    # Repeating a mode changes no minimum, and lets one program serve every mode count.
    padded = np.stack([np.resize(theta, (counts.max(), data.n_regressors)) for theta in models])
    size = min(_WIDE_ROWS if Placement.choose(data.columns).wide else _ROWS_AT_ONCE, data.n_rows)
    with double_precision():
        found = jax.device_get(
            _measure(padded, counts, norms, radii, data.columns, blocks, limit, p, size)
        )
    if found.largest_output > limit:
        raise ValueError(f"|y| reaches {float(found.largest_output)}, past output_bound={limit}")
    if not np.isfinite([found.risk, found.complexity]).all(axis=0).any():
        raise ValueError(f"the bound overflows on regressors of {abs(data.X).max():.3g}")
    return found._replace(risk=found.risk / np.count_nonzero(blocks.used))


@functools.partial(jax.jit, static_argnames=("p", "size"))
def _measure(
    thetas: jax.Array,
    counts: jax.Array,
    norms: jax.Array,
    radii: jax.Array,
    columns: jax.Array,
    blocks: Blocks,
    limit: jax.Array,
    p: int,
    size: int,
) -> Measures:
    """Like `measure`, but the risk is still a sum: each reduction here costs compile time."""
    columns = columns.astype(jnp.float64)
    X, largest_output = columns[:-1].T, jnp.abs(columns[-1]).max()
    bound = jnp.where(jnp.isinf(limit), largest_output, limit)
    n_rows = len(X)

    # A few rows and one mode at a time, so that the predictions stay in the cache.
    def add_rows(step: jax.Array, total: jax.Array) -> jax.Array:
        start = jnp.minimum(step * size, n_rows - size)
        rows = jax.lax.dynamic_slice_in_dim(columns, start, size, axis=1)
        used = jax.lax.dynamic_slice_in_dim(blocks.used, start, size)
        unseen = start + jnp.arange(size) >= step * size  # The last stretch overlaps.

        def add_mode(least: jax.Array, mode: jax.Array) -> tuple[jax.Array, None]:
            loss = theorems.switching_loss(mode[:, None], rows[:-1].T, rows[-1], bound, p)
            return jnp.minimum(least, loss), None

        start_losses = jnp.full((len(thetas), size), jnp.inf)
        losses, _ = jax.lax.scan(add_mode, start_losses, thetas.swapaxes(0, 1))
        return total + losses.sum(axis=-1, where=used & unseen)

    total = jax.lax.fori_loop(0, -(-n_rows // size), add_rows, jnp.zeros(len(thetas)))
    radius = theorems.grid_radius(norms, radii)
    linear = theorems.linear_rademacher(radius, X, where=blocks.sample)
    complexity = theorems.complexity_term(theorems.switching_rademacher(linear, counts, bound, p))
    complexity = jnp.where(jnp.isinf(radius), jnp.inf, complexity)
    return Measures(total, complexity, radius, largest_output)


def _radius_from_above(theta: np.ndarray) -> float:
    """Equation (19), rounded up: a norm rounded down could land on too small a grid radius."""
    modes = theta.tolist()
    radius = max(math.hypot(*mode) for mode in modes)
    squared = max(sum(Fraction(entry) ** 2 for entry in mode) for mode in modes)
    while radius < math.inf and Fraction(radius) ** 2 < squared:
        radius = math.nextafter(radius, math.inf)
    return radius
