"""A CSV file as people save it gives the same result as a clean one."""

import csv
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import leanline
from tests.helpers import FIXED, clicks, column, csv_text, floats, weights, write

ROWS = [{**row, "price": row["price"] and round(row["price"] * 100.5, 2)} for row in clicks(120)]
TEXT = csv_text(ROWS)
HEADER, *LINES = TEXT.splitlines(keepends=True)
BODY = "".join(LINES)


def priced(spell, **dialect):
    return csv_text(
        [{**row, "price": row["price"] and spell(row["price"])} for row in ROWS], **dialect
    )


VARIANTS = {
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "bom": "\ufeff" + TEXT,
    "no final newline": TEXT.rstrip(),
    "semicolons": csv_text(ROWS, delimiter=";"),
    "all quoted": csv_text(ROWS, quoting=csv.QUOTE_ALL),
    "quoted after spaces": csv_text(ROWS, quoting=csv.QUOTE_ALL).replace('","', '" , "'),
    "quoted tabs": csv_text(ROWS, quoting=csv.QUOTE_ALL, delimiter="\t"),
    "spaces": TEXT.replace(",", " , "),
    "titles": "sep=,\nClicks, May\n\nReport,,,,\n" + TEXT,
    "blank lines": HEADER + "\n" + "  \n".join(LINES) + "\n\n",
    "bare separators": HEADER + ",,\n".join(LINES) + ",,,,\n,,,,\n",
    "trailing separator": TEXT.replace("\n", ",\n"),
    "trailing separator in the body": HEADER + BODY.replace("\n", ",\n"),
    "trailing separator in the header": HEADER.replace("\n", ",\n") + BODY,
    "repeated header": HEADER + "".join(LINES[:60]) + "\ufeff" + HEADER + "".join(LINES[60:]),
    "column order": csv_text([dict(reversed(row.items())) for row in ROWS]),
    "pandas index": csv_text([{"": i, **row} for i, row in enumerate(ROWS)]),
    "line breaks in text": csv_text(
        [{**row, "note": row["note"].replace(" ", ',"\n')} for row in ROWS]
    ),
    "decomposed accents": TEXT.replace("é", "e\u0301"),
    "missing as NA": csv_text([{**row, "price": row["price"] or "NA"} for row in ROWS]),
    "ids as floats": csv_text([{**row, "ad": float(row["ad"])} for row in ROWS]),
    "decimal commas": priced(lambda p: str(p).replace(".", ","), delimiter=";"),
    "decimal commas and a unit": priced(lambda p: f"{p} €".replace(".", ","), delimiter=";"),
    "decimal commas and per cent": priced(lambda p: f"{p}%".replace(".", ","), delimiter=";"),
    "quoted decimal commas": priced(lambda p: str(p).replace(".", ",")),
    "thousands commas": priced(lambda p: f"{p:,}"),
    "thousands points": priced(lambda p: f"{p:,}".translate({44: 46, 46: 44}), delimiter=";"),
    "thousands spaces": priced(lambda p: f"{p:,}".replace(",", "\u202f")),
    "currency": priced(lambda p: f"${p:,}"),
    "exponents": priced(lambda p: f"{p:+.10E}"),
}


@pytest.fixture(scope="module")
def reference():
    return leanline.train(ROWS, **FIXED)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("blocks", ["one", "many"])
def test_variants(variant, blocks, reference, request):
    if blocks == "many":
        request.getfixturevalue("small_blocks")
    data = write("a.csv", VARIANTS[variant])
    assert weights(leanline.train(data, **FIXED)) == weights(reference)
    assert reference.predict(data).tolist() == reference.predict(ROWS).tolist()


def test_names_match_whatever_their_case(reference):
    data = write("a.csv", HEADER.upper().replace(",", " , ") + BODY)
    assert reference.evaluate(data).loss == reference.evaluate(ROWS).loss


def test_a_model_from_dicts_finds_the_header_of_a_file_without_labels(reference):
    data = write("a.csv", "Scores wanted\n" + re.sub(r"(?m)^\w+,", "", TEXT))
    assert reference.predict(data).tolist() == reference.predict(ROWS).tolist()


def test_a_file_without_a_header_may_lack_its_label_at_prediction(reference):
    model = leanline.train(write("a.csv", BODY), label="c1", **FIXED)
    assert model.rows == 120
    unlabelled = write("b.csv", re.sub(r"(?m)^\d,", "", BODY))
    np.testing.assert_allclose(model.predict(unlabelled), reference.predict(ROWS))
    assert model.predict(unlabelled).tolist() == model.predict("a.csv").tolist()
    named = leanline.train(write("named.csv", TEXT), **FIXED)
    assert named.predict(unlabelled).tolist() == reference.predict(ROWS).tolist()
    with pytest.raises(leanline.DataError, match="no header names the model's columns"):
        named.predict(write("d.csv", "w,x,y,z\ns1,3,4,good\n"))
    with pytest.raises(leanline.DataError, match="3 columns and no header"):
        model.predict(write("c.csv", "a,b,c\n"))


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (BODY, {}, "no header names a column 'label'.*`label`"),
        (TEXT, {"label": "c1"}, "header=True or header=False"),
        (LINES[0] + TEXT, {}, "line 1: this looks like data"),
        ("label,a,a\n1,2,3\n", {}, "two columns are named 'a'"),
        ("label;x\n1;1.234\n0;77\n1;12.500\n", {}, "'1.234' may have a decimal mark.*decimal="),
        (
            "label;x\n" + "".join(f"{i % 2};{i + 1},500\n" for i in range(30)),
            {},
            "'1,500' may have a decimal mark.*decimal=",
        ),
    ],
    ids=range(6),
)
def test_ambiguous_files_are_refused_by_their_cause(text, settings, message):
    with pytest.raises(leanline.DataError, match=message):
        leanline.train(write("a.csv", text), **settings)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,s1,3\n", "has 3 cells"),
        ("1,s1,3,4,a,b\n", "has 6 cells"),
        ('1,s1,3,4,"never closed\n', "quote is not closed"),
        ("1,s1,3,4..2,x\n", "column 'price': '4..2'"),
        ("maybe,s1,3,4,x\n", "label 'maybe'"),
    ],
)
@pytest.mark.parametrize("variant", ["crlf", "all quoted", "line breaks in text"])
def test_a_bad_row_is_placed_or_skipped(variant, line, message, reference, small_blocks):
    text = VARIANTS[variant]
    at = [m.start() for m in re.finditer(r'(?m)^"?[01]"?,"?s', text)][100]
    data = write("a.csv", text[:at] + line + text[at:])
    with pytest.raises(
        leanline.DataError, match=rf"a\.csv, line {text[:at].count(chr(10)) + 1}: .*{message}"
    ):
        leanline.train(data, **FIXED)
    model = leanline.train(data, skip_bad_rows=True, **FIXED)
    assert (weights(model), model.last_run.skipped) == (weights(reference), 1)
    if "label" not in message:
        assert np.flatnonzero(np.isnan(reference.predict(data, skip_bad_rows=True))).tolist() == [
            100
        ]


def test_a_tsv_with_stray_quotes_is_not_quoted():
    text = 'ham\t"Hello there\nspam\twin "now" ok\nham\tbye for now"\n'
    assert leanline.train(write("a.tsv", text), label="c1", **FIXED).rows == 3


def test_an_empty_row_between_others_is_scored(cli, reference, small_blocks):
    reference.save("m")
    write("a.csv", HEADER + LINES[0] + ",,,,\n" * 300 + LINES[1] + ",,,,\n" * 300)
    expected = reference.predict([ROWS[0], *[{}] * 300, ROWS[1]]).tolist()
    assert (
        floats(cli("predict", "m", "a.csv").out).tolist()
        == reference.predict("a.csv").tolist()
        == expected
    )


def test_only_a_header_gives_only_a_header(cli, reference):
    reference.save("m")
    assert cli("predict", "m", write("a.csv", HEADER)).out == "prediction\n"
    assert cli("predict", "m", write("b.csv", "")).out == "prediction\n"


@given(
    st.lists(
        st.text('ab ,;"\n\r\t', max_size=9).map(lambda text: f"x{text}x"), min_size=1, max_size=90
    )
)
def test_whatever_the_csv_module_writes_is_read_back(cli, small_blocks, cells):
    write("a.csv", csv_text([{"label": 1, "cell": cell} for cell in cells], lineterminator="\r\n"))
    leanline.train("a.csv", category="cell", output="m", **FIXED)
    assert column(cli("predict", "m", "a.csv", "--keep", "cell").out, "cell") == cells
