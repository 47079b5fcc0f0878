"""What each column of a data set means: names, lags and the intercept."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from jaxswitch.checks import whole_number

MAX_REGRESSORS = 256
MAX_OUTPUTS = 32


@lru_cache
def default_names(symbol: str, count: int) -> tuple[str, ...]:
    """Names for channels that came without any: y, or y0, y1, …; always x0, x1, …"""
    if count == 1 and symbol != "x":
        return (symbol,)
    return tuple(f"{symbol}{channel}" for channel in range(count))


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> tuple[str, ...]:
    """Tell repeated names apart as pandas does: a, a.1, a.2."""
    seen = set(taken)
    result = []
    for name in names:
        candidate, copies = name, 0
        while candidate in seen:
            copies += 1
            candidate = f"{name}.{copies}"
        seen.add(candidate)
        result.append(candidate)
    return tuple(result)


@dataclass(frozen=True)
class Orders:
    """The orders of an ARX model, one entry for each channel.

    Attributes:
        na: How many past samples of each output are regressors.
        nb: How many samples of each input are regressors.
        nk: The delay of each input, in samples.
    """

    na: tuple[int, ...]
    nb: tuple[int, ...]
    nk: tuple[int, ...]

    def __post_init__(self) -> None:
        for name in ("na", "nb", "nk"):
            orders = tuple(whole_number(name, order) for order in getattr(self, name))
            object.__setattr__(self, name, orders)
        if len(self.nb) != len(self.nk):
            raise ValueError(f"nb has {len(self.nb)} entries but nk has {len(self.nk)}")

    def __str__(self) -> str:
        return ", ".join(
            f"{name}={orders[0] if len(orders) == 1 else orders}"
            for name, orders in (("na", self.na), ("nb", self.nb), ("nk", self.nk))
            if orders
        )

    @property
    def terms(self) -> tuple[tuple[int, int], ...]:
        """The (channel, lag) of each lagged regressor; channels count outputs, then inputs."""
        spans = [(1, na) for na in self.na] + list(zip(self.nk, self.nb, strict=True))
        return tuple(
            (channel, lag)
            for channel, (delay, order) in enumerate(spans)
            for lag in range(delay, delay + order)
        )


@dataclass(frozen=True)
class Layout:
    """The meaning of a data set's columns, which a fitted model keeps.

    Attributes:
        regressors: A name for each regressor, such as "y[t-1]"; "intercept" comes last.
        outputs: A name for each output.
        inputs: A name for each channel of `u`, or each column of a regression's `X`.
        intercept: Whether the last regressor is the constant 1.
        orders: The ARX orders, or None for a regression.
        named: Whether all the names came from the user's pandas objects.
    """

    regressors: tuple[str, ...]
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    intercept: bool
    orders: Orders | None
    named: bool

    @classmethod
    def build(
        cls,
        outputs: Sequence[str],
        inputs: Sequence[str],
        orders: Orders | None,
        *,
        intercept: bool,
        named: bool = False,
    ) -> Layout:
        """Name the regressors of these channels and orders.

        Raises:
            ValueError: If the orders do not suit the channels, or a size is past its limit.
        """
        if not 1 <= len(outputs) <= MAX_OUTPUTS:
            raise ValueError(f"there must be 1 to {MAX_OUTPUTS} outputs, got {len(outputs)}")
        count = intercept + (len(inputs) if orders is None else sum(orders.na + orders.nb))
        if not 1 <= count <= MAX_REGRESSORS:
            source = f"{len(inputs)} columns of X" if orders is None else orders
            raise ValueError(
                f"{source} and intercept={intercept} give {count} regressors; "
                f"there must be 1 to {MAX_REGRESSORS}"
            )
        constant = ("intercept",) if intercept else ()
        outputs = distinct(outputs)
        if orders is None:
            varying = inputs = distinct(inputs, constant)
        elif (len(orders.na), len(orders.nb)) != (len(outputs), len(inputs)):
            raise ValueError(
                f"{orders} does not suit {len(outputs)} outputs and {len(inputs)} inputs"
            )
        else:
            inputs = distinct(inputs, outputs)
            channels = outputs + inputs
            varying = tuple(
                f"{channels[channel]}[t-{lag}]" if lag else f"{channels[channel]}[t]"
                for channel, lag in orders.terms
            )
        return cls(varying + constant, outputs, inputs, intercept, orders, named)

    @property
    def terms(self) -> tuple[tuple[int, int], ...]:
        """The (channel, lag) of each regressor but the intercept, as in `Orders.terms`."""
        if self.orders is not None:
            return self.orders.terms
        return tuple((len(self.outputs) + column, 0) for column in range(len(self.inputs)))

    @property
    def max_lag(self) -> int:
        """How many samples at the start of a record serve only as history."""
        if self.orders is None:
            return 0
        spans = zip(self.orders.nk, self.orders.nb, strict=True)
        return max(*self.orders.na, *(nk + nb - 1 for nk, nb in spans if nb), 0)

    def to_dict(self) -> dict[str, Any]:
        """Return the layout as plain lists and strings, ready for JSON."""
        orders = self.orders and {name: list(each) for name, each in vars(self.orders).items()}
        return {
            "regressors": list(self.regressors),
            "outputs": list(self.outputs),
            "inputs": list(self.inputs),
            "intercept": self.intercept,
            "orders": orders,
            "named": self.named,
        }

    @classmethod
    def from_dict(cls, saved: Any) -> Layout:
        """Rebuild a layout from `to_dict`'s result.

        Raises:
            ValueError: If an entry is missing, of the wrong type, or at odds with the others.
        """
        try:
            for key in ("regressors", "outputs", "inputs"):
                names = saved[key]
                if not isinstance(names, list) or not all(isinstance(n, str) for n in names):
                    raise TypeError(f"{key} must be a list of names")
            for key in ("intercept", "named"):
                if not isinstance(saved[key], bool):
                    raise TypeError(f"{key} must be true or false")
            layout = cls.build(
                saved["outputs"],
                saved["inputs"],
                None if saved["orders"] is None else Orders(**saved["orders"]),
                intercept=saved["intercept"],
                named=saved["named"],
            )
        except KeyError as error:
            raise ValueError(f"the layout lacks the entry {error}") from None
        except (TypeError, ValueError) as error:
            raise ValueError(f"the layout is not valid: {error}") from None
        if list(layout.regressors) != saved["regressors"]:
            raise ValueError("the layout's regressors disagree with its channels and orders")
        return layout

    def columns_for(self, model: Layout) -> list[int]:
        """Find each of a model's columns (regressors, then outputs) among these.

        Raises:
            ValueError: If the two layouts differ in more than the order of named channels.
        """
        outputs = self._channels_for(model, "outputs", "y")
        inputs = self._channels_for(model, "inputs", "x" if self.orders is None else "u")
        if outputs is not None and inputs is not None and self.intercept == model.intercept:
            channels = outputs + [len(outputs) + channel for channel in inputs]
            wanted = [(channels[channel], lag) for channel, lag in model.terms]
            place = {term: column for column, term in enumerate(self.terms)}
            if place.keys() == set(wanted):
                constant = [len(place)] if self.intercept else []
                targets = [len(self.regressors) + output for output in outputs]
                return [place[term] for term in wanted] + constant + targets
        raise ValueError(
            f"the model explains {model._describe()}, but the data holds {self._describe()}"
        )

    def _channels_for(self, model: Layout, group: str, symbol: str) -> list[int] | None:
        mine, theirs = getattr(self, group), getattr(model, group)
        if set(mine) == set(theirs):
            return [mine.index(name) for name in theirs]
        # Where either side came without names, position is all there is to go by.
        sides = ((self, mine), (model, theirs))
        if any(
            not side.named and names == default_names(symbol, len(mine)) for side, names in sides
        ):
            return list(range(len(mine))) if len(mine) == len(theirs) else None
        return None

    def _describe(self) -> str:
        kind = "a regression" if self.orders is None else self.orders
        return f"{list(self.outputs)} by {list(self.regressors)} ({kind})"
