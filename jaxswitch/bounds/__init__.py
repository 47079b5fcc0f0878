"""Risk bounds for switched models, after Massucci, Lauer and Gilson (2020)."""

from jaxswitch.bounds.arguments import DEFAULT_RADII
from jaxswitch.bounds.guarantees import Guarantee, guarantee
from jaxswitch.bounds.structural import StructuralRisk, structural_risk
from jaxswitch.bounds.theorems import (
    Bound,
    block_subsample,
    clip,
    empirical_risk,
    grid_radius,
    independent_bound,
    linear_rademacher,
    linear_regression_bound,
    mixing_bound,
    model_radius,
    switched_system_bound,
    switching_loss,
    switching_rademacher,
    switching_regression_bound,
    uniform_bound,
)

__all__ = [
    "DEFAULT_RADII",
    "Bound",
    "Guarantee",
    "StructuralRisk",
    "block_subsample",
    "clip",
    "empirical_risk",
    "grid_radius",
    "guarantee",
    "independent_bound",
    "linear_rademacher",
    "linear_regression_bound",
    "mixing_bound",
    "model_radius",
    "structural_risk",
    "switched_system_bound",
    "switching_loss",
    "switching_rademacher",
    "switching_regression_bound",
    "uniform_bound",
]
