"""The sections of `benchmark.py`. To add one, write a function of its rows and list it here."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmarks import comparisons, features, optimizers, processes


class Section(NamedTuple):
    """One table. `rows(quick)` measures its rows, at small sizes if `quick`."""

    title: str
    header: tuple[str, ...]
    rows: Callable[[bool], Iterator[list[str]]]


_BESIDE_PEERS = ("Warm", "In `lstsq`", "NMSE (oracle)", "Peers (ratio; NMSE)")

SECTIONS = {
    "fits": Section("The default fit", ("Problem", *_BESIDE_PEERS), comparisons.fits),
    "shapes": Section(
        "Other shapes", ("Rows, modes × regressors", *_BESIDE_PEERS), comparisons.shapes
    ),
    "cold": Section(
        "Fresh processes", ("Process", "Time", "In JAX starts", "Peak memory"), processes.cold
    ),
    "estimators": Section(
        "Estimators and optimizers",
        ("Options", "First call", "Warm", "In `lstsq`", "NMSE"),
        optimizers.estimators,
    ),
    "corners": Section(
        "Estimators on other shapes: warm time (NMSE)",
        ("Rows, modes × regressors", *optimizers.ESTIMATORS),
        optimizers.corners,
    ),
    "minima": Section(
        "How low the optimizers get", ("Optimizer", "ME excess", "PE excess"), optimizers.minima
    ),
    "annealing": Section(
        "What annealing gains",
        ("Rows, modes × regressors", "Noise sd", "Direct misses", "Annealed misses", "Time ratio"),
        optimizers.annealing,
    ),
    "selection": Section(
        "Choosing among 1 to 10 modes",
        ("Rows", "Rule", "Warm", "In `lstsq`", "Chosen", "Peers"),
        comparisons.selection,
    ),
    "laws": Section(
        "Switching laws", ("Problem", "Warm", "Error", "Peers (ratio; error)"), comparisons.laws
    ),
    "many": Section("Many trials", ("Job", "Warm", "Compared with"), comparisons.many),
    "features": Section(
        "Ten times the rows",
        ("Feature", "N", "First call", "Warm", "At 10 N", "Ratio", "Memory at 10 N", "Ratio"),
        features.features,
    ),
}
