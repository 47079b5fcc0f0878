"""The loop that takes starts downhill, and what it asks of estimators and optimizers."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswitch.engine.kernels import each_problem, kernel
from jaxswitch.engine.rows import Rows
from jaxswitch.pytrees import pytree, static

_SLOTS = 16
# Over this few blocks, an accelerator waits on launches and not on arithmetic.
_IDLE_BLOCKS = 64
_compiled: set[Any] = set()

AnyObjective = TypeVar("AnyObjective", bound="Objective")


class Update(NamedTuple):
    """One alternation between weighing the rows and refitting the modes.

    Attributes:
        cost: The cost per row at the point that was given.
        point: The refitted point.
        metric: Scales each entry of a step, so that its squared length is about the gain per row.
    """

    cost: Array
    point: Array
    metric: Array


class Guess(NamedTuple):
    """Starts in a form that every objective understands, on the host.

    Attributes:
        theta: Conditioned parameters, (..., modes, outputs, regressors).
        level: A rough noise level for each mode; broadcasts to (..., modes).
        share: How common each mode is, up to a factor; broadcasts likewise.
    """

    theta: np.ndarray
    level: Any = 1.0
    share: Any = 1.0


@pytree
class Objective:
    """What an estimator minimises, as a function of one flat vector that begins with `theta`.

    Attributes:
        n_modes: How many of the modes are in use. The rest are masked, so that one compiled
            program can fit any number of modes up to `shape[0]`.
        shape: The shape of `theta`: (modes, outputs, regressors).
        monotone: Whether `update` can be trusted without checking that the cost fell.
    """

    monotone: ClassVar[bool] = True

    n_modes: Any
    shape: tuple[int, int, int] = static()

    def theta(self, point: Any) -> Any:
        """Read the conditioned parameters out of points, (..., size)."""
        return point[..., : math.prod(self.shape)].reshape(*point.shape[:-1], *self.shape)

    def in_use(self) -> Array:
        """Which modes are not masked, (modes,)."""
        return jnp.arange(self.shape[0]) < self.n_modes

    def start(self, guess: Guess) -> np.ndarray:
        """Make points, (..., size), from guesses."""
        return guess.theta.reshape(*guess.theta.shape[:-3], -1)

    def level(self, point: np.ndarray) -> np.ndarray | None:
        """Read a typical noise level out of points, (..., size), if this objective fits one."""
        return None

    def smooth_entries(self, size: int) -> np.ndarray:
        """Which of a point's entries may take a tiny step without a check of the cost."""
        return np.ones(size, bool)

    def for_search(self) -> Self:
        """Return the variant that tells good minima from bad. It must compile to the same code."""
        return self

    def for_race(self) -> Self:
        """Return the variant that ranks raw starts after a few steps, likewise."""
        return self

    def update(self, point: Array, rows: Rows) -> Update:
        """Pass over the rows once."""
        raise NotImplementedError


def stack(objectives: Sequence[AnyObjective]) -> AnyObjective:
    """Join one objective for each problem into one whose leaves count the problems first."""
    return jax.tree.map(lambda *leaves: np.array(leaves), *objectives)


class Run(NamedTuple):
    """Where one start has got to. On the host, each field has axes (problems, starts) first.

    Attributes:
        point: The best point so far.
        cost: Its cost per row; infinite for a start that failed or was never run.
        remaining: An estimate of the gain per row that a further step would bring.
    """

    point: Any
    cost: Any
    remaining: Any


class Optimizer:
    """A way to take one step downhill. Subclasses are pytrees."""

    def begin(self, objective: Objective, point: Array) -> Any:
        """Return the memory that the first step starts from."""
        raise NotImplementedError

    def step(self, objective: Objective, rows: Rows, run: Run, memory: Any) -> tuple[Run, Any]:
        """Advance one start. `run.cost` is infinite before the first step."""
        raise NotImplementedError

    def settle(self, objective: Objective, run: Run, memory: Any) -> Run:
        """Return the result of a start that has converged."""
        return run

    def descend(
        self, objective: Objective, rows: Rows, points: np.ndarray, steps: Any, tolerance: Any
    ) -> Run:
        """Step each start until it has less than `tolerance` to gain, or runs out of steps.

        Args:
            objective: The objectives, with a leading axis over problems on each leaf.
            rows: The problems' rows.
            points: The starts, (problems, starts, size).
            steps: The most steps for each start; broadcast to (problems, starts). Zero skips one.
            tolerance: The gain per row below which a start has converged; broadcast likewise.
        """
        n = points.shape[1]
        slots = _slots(rows, n)
        padded = np.zeros((len(points), n + -n % slots, points.shape[2] + 2))
        padded[:, :n, :-2], padded[:, :n, -2], padded[..., -1] = points, steps, tolerance
        chunks = (padded[:, first : first + slots] for first in range(0, n, slots))
        results = [_descend(self, objective, rows, chunk) for chunk in chunks]
        result = np.concatenate([np.asarray(each) for each in results], axis=1)[:, :n]
        return Run(result[..., :-2], result[..., -2], result[..., -1])


def _slots(rows: Rows, n_starts: int) -> int:
    """How many starts one call takes. Unused slots are all but free, and save compilations."""
    if not rows.wide:
        return _SLOTS
    return 1 if rows.values.shape[1] > _IDLE_BLOCKS else n_starts + -n_starts % _SLOTS


@contextmanager
def compiling(
    optimizer: Optimizer, objective: Objective, point: np.ndarray, *rows: Rows
) -> Iterator[None]:
    """Compile the descents over these rows in other threads, while the caller does other work."""
    jobs = {}
    for each in rows:
        key = jax.tree.structure((optimizer, objective, each)), each.values.shape, each.values.dtype
        if key not in _compiled:
            jobs[key] = each
    with ThreadPoolExecutor() as pool:
        waits = [
            pool.submit(optimizer.descend, objective, each, point[:, None], 0, 0.0)
            for each in jobs.values()
        ]
        yield
    for wait in waits:
        wait.result()
    _compiled.update(jobs)


@kernel
def _descend(optimizer: Optimizer, objective: Objective, rows: Rows, starts: Array) -> Array:
    """Each start and each result travels as one vector, since every transfer costs a wait."""

    def one_problem(objective: Objective, rows: Rows, starts: Array) -> Array:
        def one_start(start: Array) -> Array:
            point, steps, tolerance = start[:-2], start[-2], start[-1]

            def unfinished(state: tuple[Array, Run, Any]) -> Array:
                steps_left, run, _ = state
                return (steps_left > 0) & (run.remaining > tolerance)

            def advance(state: tuple[Array, Run, Any]) -> tuple[Array, Run, Any]:
                steps_left, run, memory = state
                return steps_left - 1, *optimizer.step(objective, rows, run, memory)

            unknown = np.float64(np.inf)
            state = (steps, Run(point, unknown, unknown), optimizer.begin(objective, point))
            _, run, memory = jax.lax.while_loop(unfinished, advance, state)
            settled = optimizer.settle(objective, run, memory)
            return jnp.where(run.remaining <= tolerance, _pack(settled), _pack(run))

        return jax.vmap(one_start)(starts) if rows.wide else jax.lax.map(one_start, starts)

    return each_problem(one_problem, objective, rows, starts)


def _pack(run: Run) -> Array:
    return jnp.concatenate([run.point, run.cost[None], run.remaining[None]])
