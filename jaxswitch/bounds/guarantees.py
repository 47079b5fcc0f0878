"""A bound on a fitted model's risk, with its conditions checked and its rounding outward."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxswitch.bounds import theorems
from jaxswitch.bounds.arguments import checked_output_bound, checked_radii, real_number
from jaxswitch.bounds.blocks import Blocks, count_pairs, cut
from jaxswitch.bounds.structural import measure
from jaxswitch.checks import whole_number
from jaxswitch.data import Dataset
from jaxswitch.precision import double_precision

if TYPE_CHECKING:
    from jaxswitch.model import Model

_EPS = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Guarantee:
    """With probability at least 1 - `delta` over the data, the risk is at most `bound`.

    The risk is the expected smallest |error|^p over the modes, with predictions clipped to
    ±`output_bound`. It is not the error of a forecast, which does not know the best mode.

    Attributes:
        empirical_risk: The mean of that loss on the rows used.
        complexity: The term that grows with the number of modes and the radius.
        confidence: The term that grows as `delta` falls.
        delta: The probability that the bound fails.
        output_bound: M.
        p: The power of the loss.
        radius: The model's radius, rounded up to the grid.
        block_length: a, or None for independent rows.
        beta: β(a), or None for independent rows.
        n_blocks: μ, or the number of rows if they are independent.
        n_rows: How many rows were used.
        n_left_out: How many rows fell outside the blocks.
        vacuous: Whether the bound is at least (2M)^p, which holds for any model at all.
    """

    empirical_risk: float
    complexity: float
    confidence: float
    delta: float
    output_bound: float
    p: int
    radius: float
    block_length: int | None
    beta: float | None
    n_blocks: int
    n_rows: int
    n_left_out: int
    vacuous: bool

    @property
    def bound(self) -> float:
        """The sum of the three terms."""
        return self.empirical_risk + self.complexity + self.confidence

    def __str__(self) -> str:
        basis = (
            f"{self.n_rows} rows declared independent"
            if self.block_length is None
            else f"{self.n_blocks} pairs of blocks of {self.block_length} rows, "
            f"β = {self.beta:.3g}, {self.n_left_out} rows left out"
        )
        shown = self.bound * (1 + 1e-3)  # So that four digits never round below the bound.
        lines = [
            f"Risk ≤ {shown:.4g} with probability at least 1 - {self.delta} (p = {self.p})",
            f"  empirical risk  {self.empirical_risk:.4g}",
            f"  complexity      {self.complexity:.4g}",
            f"  confidence      {self.confidence:.4g}",
            f"From {basis}.",
        ]
        if self.vacuous:
            lines.append("The bound is vacuous: no clipped model's loss can pass (2M)^p.")
        return "\n".join(lines)


def guarantee(
    model: Model,
    data: Dataset,
    *,
    delta: float,
    output_bound: float,
    beta: Callable[[int], float] | float | None = None,
    independent: bool = False,
    block_length: int | None = None,
    p: int = 1,
    max_modes: int = 10,
    radii: Any = None,
) -> Guarantee:
    """Bound the risk of a model by Theorem 4, or by Theorem 1 for independent rows.

    The bound holds for all models of up to `max_modes` modes at once, so `model` may have been
    fitted to `data` and its mode count chosen from it. No other argument may depend on the
    data's values. The rows must be stationary, and separate records independent.

    Args:
        model: A model of one output.
        data: The rows, in the model's layout.
        delta: The probability that the bound fails, between 0 and 1.
        output_bound: M, which |y| can never pass, on this data or any other.
        beta: A function from a lag `a` to an upper bound on the rows' mixing coefficient β(a);
            or, with `block_length`, that one number.
        independent: Declare the rows independent, in place of giving `beta`.
        block_length: a. None chooses the one with the least confidence term.
        p: The power of the loss, 1 or 2.
        max_modes: The most modes that you would have accepted.
        radii: The radius grid; None means `DEFAULT_RADII`.

    Returns:
        The bound and its three terms, each rounded up.

    Raises:
        TypeError: If an argument has the wrong type.
        ValueError: If neither or both of `beta` and `independent` are given, lagged rows are
            declared independent, `delta` is too small for `beta`, the data passes
            `output_bound`, or the model passes `max_modes` or the grid.
    """
    delta, output_bound = real_number("delta", delta), checked_output_bound(output_bound)
    if not 1e-100 <= delta < 1:
        raise ValueError(f"delta must be at least 1e-100 and below 1, got {delta}")
    if len(model.theta) > whole_number("max_modes", max_modes, 1):
        raise ValueError(f"the model has {len(model.theta)} modes, past max_modes={max_modes}")
    data, grid = data.matching(model.layout), checked_radii(radii)
    _check_dependence(data, beta, independent, block_length)
    share = _Share(delta, int(max_modes), len(grid))
    if beta is None:
        everything = np.ones(len(data), dtype=bool)
        blocks, mixing = Blocks(everything, everything), None
    else:
        if block_length is None:
            block_length = _best_block_length(data.runs[:, 2], beta, share)
        block_length = whole_number("block_length", block_length, 1)
        blocks, mixing = cut(data.runs[:, 2], block_length), _beta_at(beta, block_length)
    n_blocks, n_rows = int(blocks.sample.sum()), int(blocks.used.sum())
    confidence = share.confidence(n_blocks, mixing)
    if mixing is not None and math.isinf(confidence):
        raise ValueError(share.too_small(block_length, n_blocks, mixing))

    found = measure([model.theta], data, blocks, output_bound, grid, p)
    with double_precision():
        largest_loss, slope = map(float, _loss_constants(output_bound, int(p)))
    # A sum of k terms of one sign is off by under k ε of itself. A prediction can cancel, so
    # it is off by under d ε Σ|θ x| in absolute terms.
    d = data.n_regressors
    outward = 1 + (len(data) + d + 32) * _EPS
    reach = float(np.abs(model.theta).sum(axis=1).max()) * float(max(data.X.max(), -data.X.min()))
    risk = (float(found.risk[0]) + slope * (d + 2) * _EPS * reach) * outward
    terms = (risk, float(found.complexity[0]) * outward, confidence * largest_loss * outward)
    return Guarantee(
        *terms,
        delta=delta,
        output_bound=output_bound,
        p=int(p),
        radius=float(found.radius[0]),
        block_length=block_length,
        beta=mixing,
        n_blocks=n_blocks,
        n_rows=n_rows,
        n_left_out=len(data) - n_rows,
        vacuous=sum(terms) >= largest_loss,
    )


@dataclass(frozen=True)
class _Share:
    """δ, and the mode counts and radii that it is shared among."""

    delta: float
    max_modes: int
    n_radii: int

    def confidence(self, count: int, beta: float | None) -> float:
        """The last term for a loss in [0, 1]; inf if δ is too small for this β."""
        share: Any = theorems.shared_delta(self.delta, self.max_modes, self.n_radii)
        share *= 1 - 8 * _EPS  # δ' is a difference, which magnifies any rounding in it.
        if beta is not None and theorems.remaining_delta(share, count, beta) <= 0:
            return math.inf
        with double_precision():
            return float(_confidence(share, count, beta))

    def too_small(self, block_length: int | None, n_blocks: int, beta: float) -> str:
        needed = -theorems.remaining_delta(0.0, n_blocks, beta) * self.max_modes * self.n_radii
        return (
            f"delta={self.delta} is too small for this beta: with blocks of {block_length} rows "
            f"it must pass 4·C̄·K·(μ−1)·β(a) = 4·{self.max_modes}·{self.n_radii}·{n_blocks - 1}"
            f"·{beta:.3g} = {needed:.3g}. Longer blocks or fewer `radii` lower that"
        )


@jax.jit
def _confidence(delta: jax.Array, count: jax.Array, beta: jax.Array | None) -> jax.Array:
    if beta is None:
        bound = theorems.independent_bound(0.0, 0.0, loss_bound=1.0, n_rows=count, delta=delta)
    else:
        bound = theorems.mixing_bound(
            0.0, 0.0, loss_bound=1.0, n_blocks=count, delta=delta, beta=beta
        )
    return bound.confidence


@functools.partial(jax.jit, static_argnames="p")
def _loss_constants(output_bound: jax.Array, p: int) -> tuple[jax.Array, jax.Array]:
    return theorems.largest_loss(output_bound, p), theorems.loss_slope(output_bound, p)


def _check_dependence(data: Dataset, beta: Any, independent: bool, block_length: Any) -> None:
    if not isinstance(independent, bool | np.bool_):
        raise TypeError(f"independent must be True or False, got {independent!r}")
    if not independent:
        if beta is None:
            raise ValueError(
                "give beta, the rows' mixing coefficient as a function of the lag, "
                "or declare independent=True"
            )
        if not callable(beta) and block_length is None:
            raise ValueError(f"beta={beta} is β at one lag: give that lag as block_length")
        return
    if beta is not None or block_length is not None:
        raise ValueError("independent=True takes neither beta nor block_length")
    orders = data.layout.orders
    overlapping = orders is not None and (any(orders.na) or any(nb > 1 for nb in orders.nb))
    if overlapping and data.runs[:, 2].max() > 1:
        raise ValueError(
            f"independent=True cannot hold: with {orders}, neighbouring rows share samples. "
            "Give beta instead"
        )


def _beta_at(beta: Callable[[int], float] | float, lag: int) -> float:
    value = real_number(f"beta({lag})", beta(lag) if callable(beta) else beta)
    if not value >= 0:
        raise ValueError(f"beta({lag}) must be at least 0, got {value}")
    return min(value, 1.0)  # No mixing coefficient is larger.


def _best_block_length(run_lengths: np.ndarray, beta: Any, share: _Share) -> int:
    """Minimise the confidence term: the others depend on the data's values, so must not count."""
    best, least, last = None, math.inf, None
    for length in _block_lengths():
        n_blocks = count_pairs(run_lengths, length)
        # A single pair escapes the condition on δ, but only ever gives a vacuous bound.
        if n_blocks < 2 or (best and share.confidence(n_blocks, 0.0) >= least):
            break
        last = (length, n_blocks, _beta_at(beta, length))
        if (confidence := share.confidence(*last[1:])) < least:
            best, least = length, confidence
    if last is None:
        raise ValueError(f"the data's {run_lengths.sum()} rows hold fewer than two pairs of blocks")
    if best is None:
        raise ValueError(f"no block length serves; at the longest tried, {share.too_small(*last)}")
    return best


def _block_lengths() -> Iterator[int]:
    """Every length up to 1000, then steps of 0.1%."""
    length = 1
    while True:
        yield length
        length += 1 + length // 1000
