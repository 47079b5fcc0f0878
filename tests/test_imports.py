"""Imports point one way, including those inside functions and those made for annotations."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "jaxswitch"

# Each top-level package or module imports only from itself and from the lines above its own.
LAYERS = [
    "atomic cache checks cores precision pytrees text",
    "data",
    "engine losses markup sweeps systems",
    "costs optimizers",
    "estimators influence",
    "switching",
    "parts",
    "dynamics information",
    "validation",
    "plots",
    "model",
    "bounds fitting",
    "neighbours nonlinear refinement selection",
    "__init__",
    "command",
    "__main__",
]
HEIGHT = {name: height for height, layer in enumerate(LAYERS) for name in layer.split()}


def modules():
    """Yield each file, and the top-level package or module that it belongs to."""
    for file in sorted(PACKAGE.rglob("*.py")):
        yield file, file.relative_to(PACKAGE).with_suffix("").parts[0]


def imports(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file}:{node.lineno} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_package_has_a_layer():
    assert {own for _, own in modules()} == set(HEIGHT)


def test_imports_point_one_way():
    wrong = []
    for file, own in modules():
        for imported in imports(file):
            package, *rest = imported.split(".")
            other = rest[0] if rest and rest[0] in HEIGHT else "__init__"
            if package == "jaxswitch" and other != own and HEIGHT[other] >= HEIGHT[own]:
                wrong.append(f"{file.relative_to(PACKAGE)} imports {imported}")
    assert wrong == []
