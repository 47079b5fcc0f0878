"""How a free run responds to its parameters, given how each row does by itself.

A row's terms depend on the parameters directly, and through the past outputs that it reads. Laid
end to end, their derivatives solve a triangular system with a narrow band.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from jaxswitch.dynamics.recursion import Lags

_VALUES_IN_CACHE = 2**16


class Feedback:
    """The recursion along one stretch. A row's first terms are its outputs.

    Args:
        slopes: Each term's derivative in each past output that is read, (lags, rows, terms).
        age: How many rows ago the run restarted. What it reads from before then is measured.
        na: How many past samples of each output are regressors.
    """

    def __init__(self, slopes: np.ndarray, age: np.ndarray, na: Lags) -> None:
        _, n_rows, n = slopes.shape
        reads = [(output, lag + 1) for output, order in enumerate(na) for lag in range(order)]
        # LAPACK's layout: each equation's weights in the order of the unknowns, its own last.
        band, term = np.zeros((n_rows, n, n * (max(na, default=0) + 1))), np.arange(n)
        for slope, (output, lag) in zip(slopes, reads, strict=True):
            band[:, term, -1 - (lag * n + term - output)] = -slope * (age >= lag)[:, None]
        self.band = band.reshape(n_rows * n, -1)

    def forward(
        self, direct: Callable[[slice, np.ndarray], None], size: int
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield spans of the terms, each with their whole derivatives, (size, terms).

        Args:
            direct: Writes the derivatives of a span with the past held into its second argument.
            size: The number of parameters.
        """
        n_terms, width = self.band.shape
        length = min(max(_VALUES_IN_CACHE // size, 8 * width), n_terms)
        # Each window opens with the last terms of the one before, whose equations merely keep them.
        window, band = np.zeros((size, width + length)), np.zeros((width + length, width))
        for first in range(0, n_terms, length):
            span = slice(first, min(first + length, n_terms))
            own = slice(width, width + span.stop - first)
            window[:, :width], band[own] = window[:, -width:], self.band[span]
            direct(span, window[:, own])
            window = _solve(band, window, "T")
            yield span, window[:, own]

    def backward(self, pull: np.ndarray) -> np.ndarray:
        """Carry a cost's derivatives in the terms back in time, by the transposed recursion."""
        return _solve(self.band, pull[None].copy(), "N")[0]


def _solve(band: np.ndarray, terms: np.ndarray, transposed: str) -> np.ndarray:
    from scipy.linalg.lapack import dtbtrs

    return dtbtrs(band.T, terms.T, trans=transposed, diag="U", overwrite_b=True)[0].T
