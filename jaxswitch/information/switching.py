"""What each switching law adds to the Hessian and to the scores. Its parameters come last.

A law adds to a matrix `half`, whose sum with its own transpose is the law's part of E[∇²p / p].
"""

from __future__ import annotations

import numpy as np

from jaxswitch.information.densities import Densities
from jaxswitch.switching import Law, Markov
from jaxswitch.switching.markov.transition import balance

_MOST_DOUBT = 0.05
# A move that is expected less often than this has a probability on its boundary, at zero.
_FEWEST_MOVES = 0.1
_STEPS = 16
_WIDE = 1000  # With this many values a row, a loop over the rows costs little beside its work.


class IndependentTerms:
    """Rows that draw their modes independently. The parameters are the modes' log odds.

    A partition that is nearly hard is held fixed, and has none. Its boundaries settle faster than
    the coefficients do, or else lie where the modes agree, and so add nothing to their variance.

    Raises:
        ValueError: If a partition is far from hard.
    """

    def __init__(self, law: Law, densities: Densities) -> None:
        self.densities = densities
        self.prior = np.exp(law.forecast(densities.data, densities.evidence))
        self.n_parameters = len(law.shares) - 1 if law.gate is None else 0
        if law.gate is not None and (doubt := 1 - self.prior.max(axis=0).mean()) > _MOST_DOUBT:
            raise ValueError(
                f"this fit has no valid standard errors: its regions misplace {doubt:.0%} of the "
                "rows, so the regressors do not decide the mode; try switching='arbitrary'"
            )

    def add(self, half: np.ndarray, score: np.ndarray, rows: slice) -> np.ndarray:
        """Add to `half`, given `Slopes.score`, and return the scores, (parameters, rows)."""
        belief, prior = self.densities.belief[:, rows], self.prior[:, rows]
        n, law = self.n_parameters, slice(len(self.densities.free), None)
        scores = np.zeros((len(half), belief.shape[1]))
        # The gradient of a mode's log prior is 1 at its own log odds, less the prior.
        news = scores[law] = (belief - prior)[:n]
        half[law, law] += np.diag(news.sum(axis=1) / 2) - news @ prior[:n].T
        for mode, places in enumerate(self.densities.places):
            owned = belief[mode] * score[mode]
            half[law, places] += ((np.arange(n)[:, None] == mode) - prior[:n]) @ owned.T
            scores[places] += owned
        return scores

    def independent_sums(self, scores: np.ndarray) -> np.ndarray:
        """Return the score of each independent part of the data: here, each row."""
        return scores


class ChainTerms:
    """Modes that follow a Markov chain.

    Each parameter moves probability from the likeliest entry in a row of the transition matrix to
    another entry. A forward recursion carries the expected score of the earlier rows given the
    current mode, which pairs every row with all those before it in its run.
    """

    def __init__(self, law: Markov, densities: Densities) -> None:
        self.densities, self.follows = densities, ~densities.data.restarts
        decoder = law.decoder(densities.data, densities.evidence)
        self.matrix, first = decoder.chunks.transition, decoder.chunks.first
        self.before = decoder.previous() * self.follows
        self.ahead = decoder.forecast()
        self.filtered = self.ahead * np.exp(densities.evidence - decoder.top)
        self.filtered /= self.filtered.sum(axis=0)

        moves = self.matrix * (self.before @ (densities.belief / self.ahead).T)
        likeliest, free = self.matrix.argmax(axis=1), moves > _FEWEST_MOVES
        free[np.arange(len(first)), likeliest] = False
        origin, target = np.nonzero(free)
        self.n_parameters, identity = len(origin), np.eye(len(first))
        change = identity[target] - identity[likeliest[origin]]
        self.by_move = identity[origin].T[:, None] * change.T / self.matrix[..., None]

        # From πG = 1ᵀ: dπ = π dA G⁻¹, and the second derivative follows by the product rule.
        spread = np.linalg.solve(balance(self.matrix, np).T, change.T).T
        slope = first[origin, None] * spread
        self.by_start = (slope / first).T
        starts = densities.belief[:, ~self.follows].sum(axis=1)
        self.start_half = slope[:, origin] * (spread @ (starts / first))
        self.so_far = np.zeros(len(densities.free) + self.n_parameters)
        self.carried = np.zeros((len(first), len(self.so_far)))

    def add(self, half: np.ndarray, score: np.ndarray, rows: slice) -> np.ndarray:
        """Add to `half`, given `Slopes.score`, and return the scores, (parameters, rows).

        The rows must come in order.
        """
        places, belief = self.densities.places, self.densities.belief[:, rows]
        before, law = self.before[:, rows].T, slice(len(self.densities.free), None)
        # The probability of the last mode given this one, (rows, this, last); 0 at a run's start.
        back = before[:, None] * self.matrix.T / self.ahead[:, rows].T[..., None]
        expected = np.zeros((1 + len(back), *self.carried.shape))
        expected[0], added = self.carried, expected[1:]
        added[..., law] = (back.swapaxes(0, 1) @ self.by_move.swapaxes(0, 1)).swapaxes(0, 1)
        added[~self.follows[rows], :, law] = self.by_start
        for mode, own in enumerate(places):
            added[:, mode, own] = score[mode].T
        _accumulate(back, expected)

        for mode, own in enumerate(places):
            owned = belief[mode] * score[mode]
            pairs = owned @ expected[1:, mode]
            pairs[:, own] -= owned @ score[mode].T
            half[own] += pairs
            moves = back[..., mode].T * belief
            half[law] += self.by_move[mode].T @ (moves @ expected[:-1, mode])
        if rows.start == 0:
            half[law, law] += self.start_half
        so_far = (self.filtered[:, rows].T.copy()[:, None] @ expected[1:])[:, 0].T
        earlier = np.column_stack([self.so_far, so_far[:, :-1]]) * self.follows[rows]
        self.carried, self.so_far = expected[-1], so_far[:, -1]
        return so_far - earlier

    def independent_sums(self, scores: np.ndarray) -> np.ndarray:
        """Return the score of each independent part of the data: here, each run."""
        return np.add.reduceat(scores, np.flatnonzero(~self.follows), axis=1)


def _accumulate(factors: np.ndarray, terms: np.ndarray) -> None:
    """Add `factors[t] @ terms[t]` to `terms[t + 1]`, in place, for each t in turn."""
    done = 0
    if terms[0].size < _WIDE and (n_chunks := len(factors) // _STEPS):
        # Chunks run side by side from zero, and then take in what enters each.
        done = n_chunks * _STEPS
        local = terms[1 : done + 1].reshape(n_chunks, _STEPS, *terms.shape[1:])
        products = factors[:done].reshape(n_chunks, _STEPS, *factors.shape[1:]).copy()
        for step in range(1, _STEPS):
            local[:, step] += products[:, step] @ local[:, step - 1]
            products[:, step] = products[:, step] @ products[:, step - 1]
        ends = terms[: done + 1 : _STEPS].copy()
        _accumulate(products[:, -1], ends)
        entering = products.reshape(n_chunks, -1, factors.shape[-1]) @ ends[:-1]
        local += entering.reshape(local.shape)
    for t in range(done, len(factors)):
        terms[t + 1] += factors[t] @ terms[t]
