from hypothesis import given
from hypothesis import strategies as st

from jaxswitch.data.blocks import blocks


@given(st.integers(0, 10**5), st.integers(0, 10**6), st.integers(100, 5000))
def test_blocks_hold_each_row_once(n_rows, width, fewest):
    cut = blocks(n_rows, width, fewest)
    assert [0, *(rows.stop for rows in cut)] == [*(rows.start for rows in cut), n_rows]
    assert all(rows.stop - rows.start >= fewest for rows in cut[:-1])
