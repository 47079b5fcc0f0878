"""Refuse a bad argument under its own name."""

from __future__ import annotations

from collections.abc import Collection
from numbers import Integral
from typing import Any


def whole_number(name: str, value: Any, least: int = 0, most: int | None = None) -> int:
    """Return `value` as an int, if it is one within the limits."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    if most is not None and int(value) > most:
        raise ValueError(f"{name} must be at most {most}, got {value}")
    return int(value)


def one_of(name: str, value: Any, known: Collection[str]) -> str:
    """Return `value`, if it is one of the `known` names."""
    if not isinstance(value, str) or value not in known:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, known))}; got {value!r}")
    return value
