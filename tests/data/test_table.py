import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxswitch import read_columns

CLEAN = "t,u,Speed\n0,0.5,1.125\n1,NaN,-2\n2,3e-2,40.5\n"


@pytest.fixture
def read(tmp_path):
    def read(content, names=("speed", "u")):
        path = tmp_path / "log.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_columns(path, names)

    return read


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN.replace(",", separator) for separator in (",", ";", "\t", "|", "   ", " , ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",\n", "\n  \n", "\n,,\n")),
        *(top + CLEAN for top in ("\ufeff", "sep=,\n", "Log of u and speed\n\n", "Rate,1\n", "# ")),
        CLEAN.replace("NaN", ""),
        CLEAN.replace("-2", "−2"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "  ").replace("\n", " \n\n  "),
        't,u,Speed\n0,"0,5","1,125"\n1,,-2\n2,"0,03","40,5"\n',
    ],
)
def test_variants_give_the_clean_result(read, text):
    table = read(text)
    assert list(table) == ["Speed", "u"]
    assert_array_equal(table, [[1.125, 0.5], [-2, np.nan], [40.5, 0.03]])


def test_a_wholly_lost_sample_stays_a_gap(read):
    assert_array_equal(read("u,speed\n1,2\n,\n3,4\n").u, [1, np.nan, 3])
    assert_array_equal(read('u\n1,5\n""\n\n3\n', ["u"]).u, [1.5, np.nan, 3])


def test_text_far_down_a_column_leaves_the_numbers_above_it_alone(read):
    u = read("u;speed\n0,5;1\n" + "1,125;1\n" * 150_000 + "−2;1\n").u
    assert_array_equal(u, [0.5, *[1.125] * 150_000, -2])


def test_tiny_numbers_keep_their_digits(read):
    assert_allclose(read("u\n0.00000000000000000001234\n", ["u"]).u, 1.234e-20)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("u,speed\n", "no rows"),
        ("Title\nt,v,w\n1,2,3\n", "no column 'speed'; line 2 names 't', 'v', 'w'"),
        ("Speed test\nRig A\nt;v [m/s]\n1;2\n", "no column 'speed'; line 3 names 't', 'v"),
        ("u,Speed,SPEED\n1,2,3\n", "could be column 2 .* and 3"),
        ("u,speed\n1,2\n\n3,fast\n", "line 4: 'fast' in column 'speed' is not a number"),
        ("u;speed\n1;1,250\n", "line 2: '1,250' .* could be 1.250 or 1250"),
        ("u;speed\n0,5;1.250\n", "line 2: '1.250' .* could be 1.250 or 1250"),
        ("u,speed\n1,5,2,5\n", "line 2 has 4 cells but the header has 2"),
        ("u,speed\n1,5,2,5,3,5\n", "line 2 has 6 cells"),
        ("u,speed\n1,5\n1,5,,,3\n", "line 3 has 5 cells"),
        ("t u speed\n0 1 2\n1 3\n", "line 3 has 2 cells"),
        ('u,speed\n1,"2\n3,4\n', "quote"),
        (b"u,speed\n1,2\xb5\n", "line 2 is not UTF-8"),
    ],
)
def test_refusals_are_one_line_with_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message) as refusal:
        read(content)
    assert "\n" not in str(refusal.value)
