"""Pass over long data in blocks, so that NumPy's intermediate arrays stay in the cache."""

from __future__ import annotations

_CACHED_VALUES = 2**15


def blocks(n_rows: int, width: int, fewest: int = 1024) -> list[slice]:
    """Cut rows of `width` values into blocks, but none shorter than `fewest` save the last."""
    step = max(_CACHED_VALUES // max(width, 1), fewest)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]
