"""Every script runs in its quick mode."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[1] / "scripts"
OPTIONS = {
    "intervals": [],
    "benchmark": [],
    "gpu": ["--no-tests"],
    **{path.stem: [] for path in sorted(SCRIPTS.glob("*[0-9].py"))},
}


def run(name, folder, *options):
    words = [sys.executable, str(SCRIPTS / f"{name}.py"), "--quick", *options]
    result = subprocess.run(words, capture_output=True, text=True, cwd=folder)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("name", OPTIONS)
def test_a_script_prints_its_table(name, tmp_path):
    assert "|---|" in run(name, tmp_path, *OPTIONS[name])


@pytest.mark.slow
def test_the_real_data_script_prints_its_table(public_data, tmp_path):
    assert "|---|" in run("real_data", tmp_path)
