import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from leanline.read.columns import from_numpy
from leanline.store.csv_text import csv_rows


def lines(values):
    return bytes(csv_rows([from_numpy(np.array(values, float))])).decode().splitlines()


@settings(max_examples=500)
@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=5))
def test_any_float_round_trips(values):
    assert list(map(float, lines(values))) == values


def test_every_size_round_trips():
    powers = 10.0 ** np.arange(-280, 280)
    scattered = np.random.default_rng(0).uniform(-10, 10, (300, 1)) * powers
    values = np.concatenate(
        [powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf), scattered.ravel()]
    )
    assert list(map(float, lines(values))) == values.tolist()


def test_plain_values_look_plain():
    assert lines([0.5, -12.25, 100, 0, math.nan, 0.03125, 1e20]) == [
        "0.5",
        "-12.25",
        "100",
        "0",
        "nan",
        "0.03125",
        "1e20",
    ]
