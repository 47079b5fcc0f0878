"""Imports point one way, including those inside functions and those made for annotations."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "jaxswitch"

# A part imports only from the lines above its own. The numbers of a model lie below the work that
# is done on them, and the `Model` that offers this work as methods lies above it.
LAYERS = [
    "atomic cache checks cores precision pytrees text",
    "data",
    "engine losses markup sweeps systems",
    "costs optimizers",
    "estimators influence",
    "switching",
    "model.report model.sentinels",
    "model.parts",
    "dynamics information model.summary",
    "neighbours validation",
    "plots",
    "model",
    "bounds fitting",
    "neighbours.sklearn nonlinear refinement selection",
    "__init__",
    "command",
    "__main__",
]
HEIGHT = {part: height for height, layer in enumerate(LAYERS) for part in layer.split()}


def part_of(names):
    """Return the part that holds a module, or a name in one, given its path below the package."""
    return next((part for n in (2, 1) if (part := ".".join(names[:n])) in HEIGHT), "__init__")


def modules():
    for file in sorted(PACKAGE.rglob("*.py")):
        yield file, file.relative_to(PACKAGE).with_suffix("").parts


def imports(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file}:{node.lineno} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_part_has_a_layer():
    present = {".".join(names[:n]) for _, names in modules() for n in (1, 2)}
    assert {names[0] for _, names in modules()} <= set(HEIGHT) <= present


def test_imports_point_one_way():
    wrong = []
    for file, names in modules():
        own = part_of(names)
        for imported in imports(file):
            package, *rest = imported.split(".")
            other = part_of(rest)
            if package == "jaxswitch" and other != own and HEIGHT[other] >= HEIGHT[own]:
                wrong.append(f"{'/'.join(names)}.py imports {imported}")
    assert wrong == []
