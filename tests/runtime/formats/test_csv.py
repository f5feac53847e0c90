"""CSV in expressions, and files without quoting. tests/components/files has how headers are found."""

import csv
import io
import random

import pytest

import flowless
from tests.runtime.formats.samples import SAVED, read
from tests.support.texts import texts


def evaluate(expression, body=None):
    return flowless.compile_expression(expression)({"body": body})


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_rows_survive_csv_and_pythons_reader_agrees(delimiter):
    rng, words = random.Random(delimiter), ["", *texts(delimiter, 300)]
    rows = [{"id": f"r{n}", "a b": rng.choice(words), 'c"': rng.choice(words)} for n in range(2500)]
    text = evaluate(f'toCsv(body, {{"delimiter": "{delimiter}"}})', rows)
    found = evaluate(f'fromCsv(body, {{"delimiter": "{delimiter}", "quoting": true}})', text)
    assert found == list(csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter))
    for row, back in zip(rows, found, strict=True):
        for key, cell in row.items():
            runs = cell[:1] in ("\t", "\r") or cell.lstrip()[:1] in ("=", "+", "-", "@")
            is_number = cell[1:].replace(".", "").replace(",", "").isdigit()
            assert back[key] == "'" * runs + cell or (is_number and back[key] == cell)


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        (
            'toCsv([{"b": -1.5, "a": null}, {"c": "=1+1", "b": "-2", "a": [true]}])',
            "b,a,c\r\n-1.5,,\r\n-2,[true],'=1+1\r\n",
        ),
        ('toCsv([{"b": 1, "a": 2, "c": 3}], {"columns": ["a", "b"]})', "a,b\r\n2,1\r\n"),
        ('toCsv([], {"columns": ["a", "b"]})', "a,b\r\n"),
        ("toCsv([])", ""),
        ('toCsv([{"@a": null}])', '\'@a\r\n""\r\n'),
        ('toCsv([[1.0, timestamp("2027-01-02T00:00:00Z")]])', "1,2027-01-02T00:00:00Z\r\n"),
    ],
)
def test_csv_is_written(expression, text):
    assert evaluate(expression) == text


def test_mistakes_are_named():
    with pytest.raises(flowless.ExpressionError, match="the options are delimiter, columns"):
        evaluate('toCsv(body, {"separator": ";"})')
    with pytest.raises(flowless.EvaluationError, match=r"fromCsv\(\): line 3: the row has 1 cells"):
        evaluate("fromCsv(body)", "a,b\n1,2\n3\n")
    with pytest.raises(flowless.EvaluationError, match="a list of maps"):
        evaluate("toCsv(body)", [1])


@pytest.mark.parametrize("delimiter", "\t|")
@pytest.mark.parametrize(
    "cells", [('"Big', "plain", 'disk 5"'), ('"Big', "plain", "x"), ('"Big" box', "b", "c")]
)
def test_a_quote_in_a_file_without_quoting_joins_no_rows(tmp_path, delimiter, cells):
    rows = [{"id": str(n), "name": cell, "qty": "1"} for n, cell in enumerate(cells)]
    text = "".join(delimiter.join(row) + "\n" for row in [rows[0], *(row.values() for row in rows)])
    error = read(tmp_path, text, "format: csv")
    assert "a:2: " in error and 'set "quoting" to false' in error
    assert read(tmp_path, text, "format: csv, quoting: false") == rows


def test_a_quoted_line_break_between_tabs_is_one_cell(tmp_path):
    assert read(tmp_path, 'a\tb\n1\t"x\ny"\n', "format: csv") == [{"a": "1", "b": "x\ny"}]


def test_libreoffices_csv(tmp_path):
    data = (SAVED / "libreoffice.csv").read_bytes()
    assert 'a:2: the text is not UTF-8; save the file as UTF-8, or set "charset"' in read(
        tmp_path, data, "format: csv"
    )
    rows = read(tmp_path, data, "format: csv, charset: latin1")
    assert [(row["name"], row["zip"]) for row in rows] == [
        ("Zoë & Söhne €", "01067"),
        ('??, "two"\nlines', "80331"),
    ]
