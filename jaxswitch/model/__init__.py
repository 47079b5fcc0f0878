"""The fitted model, and what can be done with it."""

from jaxswitch.model.model import Model, load
from jaxswitch.parts import Report

__all__ = ["Model", "Report", "load"]
