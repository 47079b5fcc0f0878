"""The Veronese embedding, which lists all monomials of one degree, and its Gram matrix.

A monomial is the sorted tuple of its variables' indices. Monomials are ordered by their last
variable, then by the one before. So those of the first few variables come first, and powers of
the last variable rise along the embedding.
"""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

_FEWEST_ROWS, _MOST_ROWS, _BLOCK_NUMBERS = 128, 8192, 2**18


def veronese(Z: np.ndarray, degree: int) -> list[np.ndarray]:
    """Embed the columns of `Z` (variables, rows): (monomials, rows) for each degree from 0 up."""
    embeddings = [np.ones((1, Z.shape[1]), Z.dtype)]
    for d in range(1, degree + 1):
        embedding = np.empty((count(len(Z), d), Z.shape[1]), Z.dtype)
        edges = [count(variables, d) for variables in range(len(Z) + 1)]
        for values, (start, end) in zip(Z, pairwise(edges), strict=True):
            np.multiply(embeddings[-1][: end - start], values, out=embedding[start:end])
        embeddings.append(embedding)
    return embeddings


def moments(Z: np.ndarray, degree: int) -> np.ndarray:
    """Sum each monomial of twice `degree` over the rows, in the order of that embedding.

    These are the distinct entries of the Gram matrix: 125 970 of 9 million for 6 modes × 8. Each
    is the product of its lower half, in the variables up to some v, and an upper half from v on.
    """
    halves = monomials(len(Z), degree)
    uppers = [np.flatnonzero(halves[:, 0] == v) for v in range(len(Z))]
    sums = [np.zeros((len(upper), count(v + 1, degree))) for v, upper in enumerate(uppers)]
    rows = int(np.clip(_BLOCK_NUMBERS // len(halves), _FEWEST_ROWS, _MOST_ROWS))
    for start in range(0, Z.shape[1], rows):
        embedding = veronese(Z[:, start : start + rows], degree)[-1]
        for upper, total in zip(uppers, sums, strict=True):
            total += embedding[upper] @ embedding[: total.shape[1]].T
    result = np.empty(count(len(Z), 2 * degree))
    for upper, total in zip(uppers, sums, strict=True):
        result[_rank(halves[upper], after=degree)[:, None] + np.arange(total.shape[1])] = total
    return result


def gram(moments: np.ndarray, variables: int, degree: int) -> tuple[np.ndarray, np.ndarray]:
    """Spread the moments into the Gram matrix. Also return each row's place in the embedding.

    Ranking every entry's monomial would take longer than the solve. So the variables are split in
    two, A and B, whose products are ranked apart. The last monomial keeps the last row.
    """
    n, n_a, n_b = degree, variables // 2, variables - variables // 2

    def places(in_a: int, in_b: int) -> np.ndarray:
        return _rank(n_a + monomials(n_b, in_b), after=in_a) + np.c_[: count(n_a, in_a)]

    degrees = range(n, -1, -1)  # In A's variables.
    order = [places(k, n - k).ravel() for k in degrees]
    edges = np.cumsum([0, *map(len, order)])
    spans = dict(zip(degrees, (slice(*pair) for pair in pairwise(edges)), strict=True))
    tables = [moments[places(k, 2 * n - k)] for k in range(2 * n + 1)]
    matrix = np.empty((edges[-1], edges[-1]))
    for k in degrees:
        for m in range(k + 1):
            a, b = products(n_a, k, m), products(n_b, n - k, n - m)
            block = tables[k + m][a[:, None, :, None], b[None, :, None, :]]
            matrix[spans[k], spans[m]] = block.reshape(len(a) * len(b), -1)
            matrix[spans[m], spans[k]] = matrix[spans[k], spans[m]].T
    return matrix, np.concatenate(order)


def count(variables: int, degree: int) -> int:
    """Return the length of the embedding."""
    return math.comb(variables + degree - 1, degree)


def monomials(variables: int, degree: int) -> np.ndarray:
    """List the monomials in the embedding's order: (monomials, degree)."""
    listed = np.zeros((1, 0), np.intp)
    for d in range(degree):
        heads = [listed[: count(last + 1, d)] for last in range(variables)]
        lasts = np.repeat(np.arange(variables), [len(head) for head in heads])
        listed = np.column_stack([np.vstack(heads), lasts])
    return listed


def products(variables: int, left: int, right: int) -> np.ndarray:
    """Return the place of each product of a monomial of degree `left` and one of `right`."""
    first, second = monomials(variables, left), monomials(variables, right)
    joined = np.empty((len(first), len(second), left + right), np.int32)
    joined[..., :left], joined[..., left:] = first[:, None], second
    joined.sort(axis=-1)
    return _rank(joined)


def _rank(listed: np.ndarray, after: int = 0) -> np.ndarray:
    """Return the places of monomials (..., degree), each `after` so many of the first variable."""
    ranks = np.zeros(listed.shape[:-1], np.intp)
    for d in range(listed.shape[-1]):
        variables = listed[..., d]
        ranks += np.array([count(v, after + d + 1) for v in range(variables.max() + 1)])[variables]
    return ranks
