"""Mean-square stability of random switching between linear systems."""

from __future__ import annotations

import numpy as np

from jaxswitch.dynamics.linear import companion, lags
from jaxswitch.parts import Parts

MAX_MOMENTS = 2**14
_DENSE_SIZE = 400


def obstacle(model: Parts) -> str | None:
    """Say why `mean_square_radius` does not serve this model, if it does not."""
    if model.switching.gate is not None:
        return f"the test needs arbitrary or markov switching, not {model.switching.name}"
    if (size := model.n_modes * sum(lags(model.layout)) ** 2) > MAX_MOMENTS:
        return f"n_modes × sum(na)² is {size}, and the limit is {MAX_MOMENTS}"
    return None


def mean_square_radius(model: Parts) -> float:
    """Return the spectral radius of Qⱼ ← Σᵢ transition[i, j] Aᵢ Qᵢ Aᵢᵀ.

    That map moves the second moments of the state on by a step, so the switched system is
    mean-square stable if and only if its radius is below 1.
    """
    if reason := obstacle(model):
        raise ValueError(f"cannot test mean-square stability: {reason}")
    a, transition = companion(model.coefficients, lags(model.layout)), model.switching.transition
    if not a.any():
        return 0.0
    a = _well_conditioned(a, model.shares)
    if a.size <= _DENSE_SIZE:
        matrix = np.einsum("ij,iac,ibd->jabicd", transition, a, a).reshape(a.size, a.size)
        return float(np.abs(np.linalg.eigvals(matrix)).max())

    from scipy.sparse.linalg import LinearOperator, eigs

    def step(moments: np.ndarray) -> np.ndarray:
        return np.tensordot(transition, a @ moments.reshape(a.shape) @ a.mT, (0, 0)).ravel()

    # The map keeps matrices positive, so its radius is an eigenvalue, and the rightmost one.
    start = np.broadcast_to(np.eye(a.shape[1]), a.shape).ravel()
    operator = LinearOperator((a.size, a.size), step, dtype=float)
    return float(eigs(operator, 1, which="LR", v0=start, ncv=40, tol=1e-9)[0][0].real)


def _well_conditioned(a: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Change the state's basis to the mean mode's Schur vectors, balanced.

    A fast-sampled system has its poles crowded near 1, where those of a companion matrix are
    sensitive to rounding. The second moments square that sensitivity.
    """
    from scipy.linalg import matrix_balance, schur

    def balanced(a: np.ndarray) -> np.ndarray:
        coupling = np.abs(a).sum(axis=0) * (1 - np.eye(a.shape[1]))
        scale = matrix_balance(coupling, permute=False, separate=True)[1][0]
        return a * scale / scale[:, None]

    a = balanced(a)
    basis = schur(np.tensordot(shares, a, 1))[1]
    return balanced(basis.T @ a @ basis)
