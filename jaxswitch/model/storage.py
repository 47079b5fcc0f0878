"""The saved form of a model: versioned JSON with a checksum. `docs/formats.md` describes it."""

from __future__ import annotations

import hashlib
import json
import math
from dataclasses import asdict
from typing import Any

import numpy as np

from jaxswitch.data import Layout
from jaxswitch.engine.screening import SetAside
from jaxswitch.estimators.noise import Noise
from jaxswitch.model.uncertainty import Errors, Uncertainty
from jaxswitch.parts import Report
from jaxswitch.switching import LAWS, Law

FORMAT, VERSION = "jaxswitch-model", 1


def dumps(model: Uncertainty) -> str:
    """Return the model as strict JSON, in which every float keeps all its digits."""
    noise, report = model.noise, asdict(model.report)
    if not math.isfinite(report["cost"] or 0):  # A product of losses may pass float64's range.
        report["cost"] = None
    report["baseline"] = model.baseline().tolist()
    content = {
        "format": FORMAT,
        "version": VERSION,
        "layout": model.layout.to_dict(),
        "theta": model.theta.tolist(),
        "noise": {
            "level": model.noise_level.tolist(),
            "dof": noise.dof if math.isfinite(noise.dof) else None,
            "outlier_share": noise.outlier_share,
            "centre": noise.centre.tolist(),
            "width": noise.width.tolist(),
        },
        "switching": {"law": model.switching.name, **model.switching.to_dict()},
        "uncertainty": _errors_to_dict(model),
        "report": report,
    }
    return json.dumps(content | {"sha256": _checksum(content)}, indent=2, allow_nan=False) + "\n"


def loads(text: str | bytes) -> dict[str, Any]:
    """Return the fields of a saved model, or raise a ValueError that says what is wrong."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is damaged or is not JSON ({error})") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError("it is not a jaxswitch model")
    version = content.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"it has format version {version}, from a newer jaxswitch; "
            f"this one reads up to version {VERSION}, so upgrade it"
        )
    if content.pop("sha256", None) != _checksum(content):
        raise ValueError("it is damaged or was edited: its checksum does not match")
    try:
        return _fields(content)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"it is damaged ({type(error).__name__}: {error})") from None


def _fields(content: dict[str, Any]) -> dict[str, Any]:
    layout = Layout.from_dict(content["layout"])
    shape = (len(content["theta"]), len(layout.outputs), len(layout.regressors))
    noise, law, report = content["noise"], content["switching"], content["report"]
    report["baseline"] = tuple(map(tuple, report["baseline"]))
    aside = report["set_aside"]
    aside = SetAside(**aside | {"sentinels": tuple(aside["sentinels"])})
    switching = LAWS[law.pop("law")].from_dict(law)
    _check_law(switching, shape[0], shape[2])
    return {
        "coefficients": np.array(content["theta"], float).reshape(shape),
        "layout": layout,
        "noise": Noise(
            level=np.array(noise["level"], float).reshape(shape[:2]),
            dof=math.inf if noise["dof"] is None else noise["dof"],
            outlier_share=noise["outlier_share"],
            centre=np.array(noise["centre"], float).reshape(shape[1:]),
            width=np.array(noise["width"], float).reshape(shape[1]),
        ),
        "switching": switching,
        "report": Report(**report | {"set_aside": aside, "notes": tuple(report["notes"])}),
        "saved_errors": _errors_from_dict(content["uncertainty"], shape),
    }


def _check_law(law: Law, n_modes: int, n_regressors: int) -> None:
    for name, array, shape in (
        ("shares", law.shares, (n_modes,)),
        ("scores", law.gate, (n_modes, n_regressors + 1)),
    ):
        if array is not None and array.shape != shape:
            raise ValueError(f"the switching law's {name} have shape {array.shape}, not {shape}")


def _errors_to_dict(model: Uncertainty) -> dict[str, Any] | None:
    errors = model._errors_to_save()
    if errors is None:
        return None
    stderr, dof = (
        model._per_output(np.where(np.isfinite(array), array, np.array(None))).tolist()
        for array in (errors.stderr, errors.dof)
    )
    return {"stderr": stderr, "dof": dof, "lag": errors.lag}


def _errors_from_dict(saved: dict[str, Any] | None, shape: tuple[int, ...]) -> Errors | None:
    if saved is None:
        return None
    stderr, dof = (np.array(saved[name], float).reshape(shape) for name in ("stderr", "dof"))
    stderr.flags.writeable = False
    return Errors(stderr, dof, int(saved["lag"]))


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
