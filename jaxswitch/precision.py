"""Use float64 in JAX for a moment, without changing the user's settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.experimental

_HOME: Any = jax if hasattr(jax, "enable_x64") else jax.experimental


@contextmanager
def double_precision() -> Iterator[None]:
    """Let this thread's JAX calls keep float64, and mix it with float32 by NumPy's rules."""
    with (
        _HOME.enable_x64(True),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
    ):
        yield
