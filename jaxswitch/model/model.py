"""The fitted model that users hold."""

from __future__ import annotations

import os
from pathlib import Path

from jaxswitch.atomic import write_atomically
from jaxswitch.model import storage
from jaxswitch.model.uncertainty import Uncertainty
from jaxswitch.model.views import Views
from jaxswitch.parts import summary


class Model(Views, Uncertainty):
    """A switched linear model, as returned by `fit`. Print it to see its table."""

    def __repr__(self) -> str:
        return summary.as_text(self)

    def to_json(self) -> str:
        """Return the text that `save` writes."""
        return storage.dumps(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON. If that fails, any file already at `path` is left as it was."""
        write_atomically(path, self.to_json())


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote.

    Raises:
        ValueError: If the file is not a model, is damaged, or is from a newer jaxswitch.
    """
    try:
        return Model(**storage.loads(Path(path).read_bytes()))
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)!r}: {error}") from None
