"""Shuffling, passes, and knowing which rows were learned."""

import gzip
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import leanline
from tests.helpers import FIXED, ROLES, clicks, csv_text, floats, vw_text, weights, write


def by_label(rows):
    return sorted(rows, key=lambda row: row["label"])


def test_a_file_grouped_by_label_is_as_good_as_its_shuffled_copy(cli):
    rows, test = clicks(3000), clicks(2000, seed=1)
    said = cli("train", write("a.csv", by_label(rows)), "-o", "m", "--predictions", "p.csv").err
    assert "grouped by label, so it is shuffled" in said
    best = leanline.train(rows).evaluate(test).loss
    assert leanline.load("m").evaluate(test).loss < 1.03 * best
    assert leanline.train("a.csv", shuffle=False).evaluate(test).loss > 1.3 * best
    predictions = floats(Path("p.csv").read_text())
    assert predictions[:1000].mean() + 0.2 < predictions[-1000:].mean()


def test_grouping_is_judged_over_all_the_files(small_blocks):
    files = [
        write(f"{name}.csv", "label,x\n" + f"{name},{name}\n" * count)
        for name, count in (("ham", 11_000), ("spam", 5000))
    ]
    model = leanline.train(files, **FIXED)
    assert model.classes == ["ham", "spam"]
    assert weights(model) == weights(leanline.train(files, shuffle=True, **FIXED))


def test_a_long_opening_run_of_one_class_is_no_ground():
    data = write("a.vw", "-1 | a\n" * 12_000 + ("-1 | a\n" * 999 + "1 | b\n") * 40)
    assert weights(leanline.train(data, **FIXED)) == weights(
        leanline.train(data, shuffle=False, **FIXED)
    )


@pytest.mark.parametrize("count", [400, 30_000])
def test_grouped_input_that_cannot_be_shuffled_is_refused_by_that_cause(count):
    rows = [{"label": int(2 * i > count), "x": i % 7} for i in range(count)]
    for data in rows, iter(rows):
        with pytest.raises(leanline.DataError, match=r"grouped by label.*memory='64KB'"):
            leanline.train(data, memory="64KB", **FIXED)
    shuffled = weights(leanline.train(iter(rows), shuffle=True, **FIXED))
    assert weights(leanline.train(iter(rows), **FIXED)) == shuffled


def test_the_shuffle_is_seeded():
    one, same, other = (
        weights(leanline.train(clicks(), shuffle=True, seed=seed, **FIXED)) for seed in (1, 1, 2)
    )
    assert one == same != other


def test_passes_repeat_the_rows_and_metrics_come_from_the_first():
    data = write("a.vw", vw_text(500))
    thrice = leanline.train(data, passes=3, **FIXED)
    assert weights(thrice) == weights(leanline.train([data] * 3, **FIXED))
    assert (thrice.rows, thrice.last_run.loss) == (
        1500,
        leanline.train(data, **FIXED).last_run.loss,
    )
    with pytest.raises(leanline.UsageError, match="read again"):
        leanline.train(iter(clicks()), passes=2)


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl", "log.csv.gz"])
def test_a_log_that_has_grown_gives_only_what_is_new(name, cli, small_blocks):
    def log(rows):
        return write(name, gzip.compress(csv_text(rows).encode()) if name.endswith("gz") else rows)

    rows = clicks(600)
    leanline.train(log(rows[:250]), output="m", **FIXED, **ROLES)
    assert "nothing new" in cli("train", name, "--resume", "m", "-o", "m").err
    rotated = Path(log(rows)).rename(f"old-{name}")
    result = cli("train", rotated, "--resume", "m", "-o", "m", "--json")
    assert "only what was new" in result.err
    assert (result.json["rows"], result.json["total_rows"]) == (350, 600)
    assert weights(leanline.load("m")) == weights(leanline.train(rows, **FIXED, **ROLES))
    assert leanline.load("m").learn(log(clicks(100, seed=1))).rows == 700


def test_a_finished_parquet_file_is_not_learned_again():
    pq.write_table(pa.Table.from_pylist(clicks()), "a.parquet", row_group_size=150)
    assert leanline.train("a.parquet", **FIXED).learn("a.parquet").rows == 400


def test_a_file_edited_above_where_learning_stopped_is_refused():
    text = vw_text(5000)
    model = leanline.train(write("a.vw", text), **FIXED)
    with pytest.raises(leanline.DataError, match="has changed above"):
        model.learn(write("a.vw", text[:-100] + "x" + text[-100:]))


@pytest.mark.parametrize("settings", [{}, {"passes": 2}])
def test_after_a_bad_row_the_mended_file_goes_on_from_it(settings):
    lines = vw_text(6000).splitlines(keepends=True)
    model = leanline.Model(**FIXED, **settings)
    with pytest.raises(leanline.DataError, match="line 5001"):
        model.learn(write("a.vw", "".join([*lines[:5000], "oops | a\n", *lines[5000:]])))
    assert model.rows == 5000
    model.learn(write("a.vw", "".join(lines)))
    assert weights(model) == weights(leanline.train("a.vw", **FIXED, **settings))
