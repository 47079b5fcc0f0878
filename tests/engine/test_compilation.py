import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxswitch as jsw
from jaxswitch.engine import descent, starts
from jaxswitch.engine.placement import Placement
from jaxswitch.precision import double_precision


@pytest.mark.parametrize("wide", [False, True])
def test_a_doubling_of_the_rows_brings_at_most_two_sizes(wide):
    placement = Placement((jax.devices()[0],), wide)
    for low in (100, 3000, 70_000, 2_500_000):
        rows = np.linspace(low, 2 * low, 200).astype(int).tolist()
        sizes = [placement.n_blocks(n) for n in rows]
        assert all(size * 1024 >= n for size, n in zip(sizes, rows, strict=True))
        assert len(set(sizes) - {sizes[0]}) <= 2


def test_new_data_and_options_compile_nothing(two_lines):
    jsw.fit(jsw.regression(*two_lines()[:2]), 2)
    if jax.default_backend() != "cpu":
        jsw.fit(jsw.regression(*two_lines()[:2]), 2, restarts=20)
    events = []

    def listen(event, duration, **_):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    jsw.fit(jsw.regression(*two_lines(1, 2900)[:2]), 2, seed=3, pooled_noise=True, restarts=20)
    assert not [event for event in events if "compile" in event]


@pytest.mark.parametrize(("module", "name"), [(descent, "_descend"), (starts, "_cover")])
def test_kernels_lower_for_cuda_at_full_precision_with_no_host_calls(
    module, name, two_lines, monkeypatch
):
    kernel, calls = getattr(module, name), []
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or kernel(*given))
    monkeypatch.setattr(Placement, "choose", lambda *_: Placement((jax.devices()[0],), True))
    jsw.fit(jsw.regression(*two_lines()[:2]), 2)
    with double_precision():
        traced = jax.jit(kernel.__wrapped__).trace(*calls[-1])
        text = traced.lower(lowering_platforms=("cuda",)).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)
    assert "callback" not in text


def test_a_fit_changes_no_setting_and_imports_nothing_heavy():
    program = """
import sys, jax, numpy as np
before = dict(jax.config.values)
import jaxswitch as jsw
x = np.random.default_rng(0).normal(size=(3000, 2))
print(jsw.fit(jsw.regression(x, np.abs(x[:, 0])), 2).converged, dict(jax.config.values) == before)
print(sorted({"pandas", "matplotlib", "optax", "tqdm", "scipy.optimize"} & set(sys.modules)))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout.split() == ["True", "True", "[]"], result.stderr


def test_the_answer_is_the_same_under_the_users_own_settings(two_lines):
    data = jsw.regression(*two_lines()[:2])
    with double_precision(), jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        theta = jsw.fit(data, 2).theta
    np.testing.assert_array_equal(theta, jsw.fit(data, 2).theta)
