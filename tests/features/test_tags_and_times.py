import datetime as dt

import numpy as np
import pytest

import leanline
from tests.helpers import FIXED, values, weights, write


@pytest.mark.parametrize(("joint", "first"), [("|", "t"), (", ", "t"), (",", "")])
def test_tags_are_inferred_and_learn_as_lists_do(joint, first):
    rng = np.random.default_rng(0)
    lists = [[f"{first}{t}" for t in 111 + 7 * rng.choice(40, 3, False)] for _ in range(500)]
    rows = [{"label": i % 2, "tags": tags} for i, tags in enumerate(lists)]
    model = leanline.train(
        write("a.csv", [{**r, "tags": joint.join(r["tags"])} for r in rows]), **FIXED
    )
    assert model.columns == {"tags": "tags"}
    assert weights(model) == weights(leanline.train(rows, **FIXED))


def moments(form):
    start = dt.datetime(2024, 3, 1, tzinfo=dt.UTC)
    return [(start + dt.timedelta(hours=7 * i)).strftime(form) for i in range(100)]


@pytest.mark.parametrize(
    ("form", "settings"),
    [
        ("%Y%m%d%H", {}),
        ("%y%m%d%H", {}),
        ("%y%m%d%H", {"timestamp": "hour"}),
        ("%Y%m%d%H%M%S", {}),
        ("%Y%m%dT%H%M%SZ", {}),
        ("%a, %d %b %Y %H:%M:%S +0000", {}),
        ("%Hh, day %j of %Y", {"time_format": "%Hh, day %j of %Y"}),
    ],
)
def test_times_in_other_forms_give_the_right_hour(form, settings):
    rows, plain = (
        [{"label": i % 2, "hour": text} for i, text in enumerate(moments(each))]
        for each in (form, "%Y-%m-%d %H:%M")
    )
    model = leanline.train(write("a.csv", rows), **FIXED, **settings)
    assert weights(model) == weights(leanline.train(plain, **FIXED))
    assert model.predict("a.csv").tolist() == [model.predict_one(row) for row in rows]


def test_day_first_dates_are_scored_by_a_model_of_iso_dates():
    iso, day_first = ([{"at": t} for t in moments(f)] for f in ("%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M"))
    model = leanline.train([{**row, "label": i % 2} for i, row in enumerate(iso)], **FIXED)
    assert model.predict(day_first).tolist() == model.predict(iso).tolist()


def test_the_last_day_of_the_year_9999():
    assert values([{"label": 1, "at": "9999-12-31"}]) == {"at.hour=0": 1, "at.weekday=5": 1}


def test_a_spreadsheet_s_day_counts_are_reported(cli):
    rows = [{"label": i % 2, "order_date": 45_300 + i % 40} for i in range(200)]
    said = cli("train", write("a.csv", rows), "--quiet").err
    assert "'order_date' is learned as a number, but 100% of it, such as '45300'" in said


def test_lists_of_booleans_keep_their_positions():
    rows = [{"seen": [at % 4 == i for i in range(4)], "label": at % 2} for at in range(400)]
    assert leanline.train(rows, **FIXED).evaluate(rows).auc == 1
