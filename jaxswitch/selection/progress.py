"""A progress bar that stays out of the way of short runs."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_QUIET_SECONDS = 5.0


class Progress:
    """Counts fits, from any thread.

    Args:
        shown: True or False, or None to show a bar on a terminal or in a notebook once the run
            has proved long.
    """

    def __init__(self, shown: Any) -> None:
        if not (shown is None or isinstance(shown, bool)):
            raise TypeError(f"progress must be True, False or None, got {shown!r:.60}")
        self._shown, self._lock = shown, threading.Lock()
        self._bar: Any = None
        self._done = self._total = 0
        self._due = float("inf")

    @contextmanager
    def running(self, total: int) -> Iterator[None]:
        """Expect `total` fits, and take the bar away afterwards."""
        self._done, self._total, self._bar = 0, total, None
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        if self._shown or (self._shown is None and watched):
            self._due = time.monotonic() + (0 if self._shown else _QUIET_SECONDS)
        try:
            yield
        finally:
            if self._bar is not None:
                self._bar.close()

    def advance(self, count: int) -> None:
        """Record that `count` more fits are done."""
        with self._lock:
            # A batch may be padded with repeats, which are not part of the total.
            count = min(count, self._total - self._done)
            self._done += count
            if self._bar is not None:
                self._bar.update(count)
            elif time.monotonic() >= self._due:
                from tqdm import tqdm

                self._bar = tqdm(
                    desc="Selecting", total=self._total, initial=self._done, unit="fit", leave=False
                )
