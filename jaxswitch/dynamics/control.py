"""The modes as python-control systems. Needs the `control` extra."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from jaxswitch.dynamics.linear import state_space
from jaxswitch.parts import Parts

try:
    import control
except ModuleNotFoundError as error:
    error.add_note("to_control needs python-control: pip install control")
    raise


def to_control(model: Parts, dt: Any) -> list[control.StateSpace]:
    """Return a discrete-time system for each mode, as `Model.to_control` describes."""
    if not isinstance(dt, Real):
        raise TypeError(f"dt must be a number, got {dt!r}")
    if not 0 < float(dt) < math.inf:
        raise ValueError(f"dt must be a positive, finite sample time, got {dt}")
    layout = model.layout
    theta = model.coefficients
    if not (layout.inputs or layout.intercept):  # python-control needs an input: add a zero offset.
        layout, theta = replace(layout, intercept=True), np.pad(theta, [(0, 0), (0, 0), (0, 1)])
    *matrices, states = state_space(theta, layout)
    channels = _labels([*layout.outputs, *layout.inputs, *["offset"] * layout.intercept])
    return [
        control.StateSpace(
            *mode,
            True if dt is True else float(dt),
            outputs=channels[: len(layout.outputs)],
            inputs=channels[len(layout.outputs) :],
            states=[f"{channels[channel]}[t-{lag}]" for channel, lag in states],
            name=f"mode{number}",
            remove_useless_states=False,
        )
        for number, mode in enumerate(zip(*matrices, strict=True))
    ]


def _labels(names: Iterable[str]) -> list[str]:
    """Make names distinct and free of dots, which python-control keeps for "system.signal"."""
    labels: list[str] = []
    for name in names:
        label = name.replace(".", "_")
        while label in labels:
            label += "_"
        labels.append(label)
    return labels
