"""What a fitted model is made of: its numbers, the record of its fit, and their text.

Simulation, standard errors, scores and plots all work on `Parts`. `Model` lies above them, and
offers that work as methods.
"""

from jaxswitch.parts.parts import Parts
from jaxswitch.parts.reading import Reading
from jaxswitch.parts.report import Report

__all__ = ["Parts", "Reading", "Report"]
