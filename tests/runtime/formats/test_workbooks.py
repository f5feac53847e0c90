"""Workbooks, as several programs save them."""

import datetime
import gzip
import io
import random

import openpyxl
import pytest
import xlsxwriter

from tests.runtime.formats.samples import SAVED, read, unzipped, workbook, zipped
from tests.support.texts import texts

ROWS = [["sku", "qty"], ["007", 2], ["B", 1.5]]
MAPS = [{"sku": "007", "qty": 2}, {"sku": "B", "qty": 1.5}]
SHEET = "xl/worksheets/sheet1.xml"


def by_openpyxl(rows, write_only=False, **properties):
    book = openpyxl.Workbook(write_only=write_only)
    for name, value in properties.items():
        setattr(book, name, value)
    sheet = book.create_sheet() if write_only else book.active
    for row in rows:
        sheet.append(row)
    book.save(packed := io.BytesIO())
    return packed.getvalue()


def edited(data, old, new, part=SHEET):
    parts = unzipped(data)
    assert old in parts[part]
    return zipped({**parts, part: parts[part].replace(old, new)})


def test_libreoffices_workbook_keeps_each_kind_of_cell(tmp_path):
    first, second = read(tmp_path, (SAVED / "libreoffice.xlsx").read_bytes(), "format: xlsx")
    assert first == {
        "sku": "007",
        "name": "Zoë & Söhne €",
        "zip": "01067",
        "price": 12.5,
        "share": 0.19,
        "day": "2027-03-01",
        "moment": "2027-03-01T10:30:00",
        "clock": "08:15:00",
        "elapsed": "129600s",
        "sold": True,
        "total": 25,
    }
    assert [second[key] for key in ("name", "zip", "sold", "total")] == [
        '漢字, "two"\nlines',
        "80331",
        False,
        "#DIV/0!",
    ]


@pytest.mark.parametrize(
    "data",
    [
        workbook(ROWS),
        workbook(ROWS, at=(3, 2)),
        workbook([*ROWS[:2], [], [" "], ROWS[0], ROWS[2]], Empty=[]),
        by_openpyxl(ROWS),
        by_openpyxl(ROWS, write_only=True),
        edited(workbook(ROWS), b'<dimension ref="A1:B3"/>', b'<dimension ref="A1"/>'),
        edited(
            workbook(ROWS),
            b"<t>007</t>",
            b"<r><t>0</t></r><r><rPr><b/></rPr><t>07</t></r><rPh><t>x</t></rPh>",
            "xl/sharedStrings.xml",
        ),
        edited(
            workbook(ROWS), b"</sheetData>", b'<row r="1048576"><c r="XFD1048576" s="0"/></row></sheetData>'
        ),
        edited(workbook(ROWS, Old=ROWS[:2]), b'name="Old"', b'name="Old" state="hidden"', "xl/workbook.xml"),
        zipped({"in/a.xlsx": workbook(ROWS)}),
        gzip.compress(workbook(ROWS)),
    ],
    ids=range(11),
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, data):
    assert read(tmp_path, data, "format: xlsx") == MAPS


@pytest.mark.parametrize(
    ("data", "cause", "cure"),
    [
        (
            workbook([["Stock list"], [], *ROWS]),
            'if the header is line 3, set "skipLines" to 2',
            "skipLines: 2",
        ),
        (workbook([["Stock list"], *ROWS], at=(1, 1)), 'set "skipLines" to 2', "skipLines: 2"),
        (workbook([*ROWS, ["Total", 3.5]]), "a:4: the row seems to hold totals", "totalsRow: skip"),
        (
            workbook([["Read me"]], Stock=ROWS),
            'has rows in "Data", "Stock"; choose one with "sheet"',
            "sheet: stock",
        ),
        (workbook([["a", "a"], *ROWS[1:]]), '2 columns are named "a"', "skipLines: 1, columns: [sku, qty]"),
        (
            workbook([["a", "a"], *ROWS[1:]], at=(0, 2)),
            '2 columns are named "a"',
            "skipLines: 1, columns: [sku, qty]",
        ),
        (by_openpyxl([*ROWS, ["C", "=B2*2"]]), "a:4: the formula in column 2 has no saved result", None),
        (
            (SAVED / "libreoffice.xls").read_bytes(),
            "is an .xls or encrypted workbook; save it as .xlsx",
            None,
        ),
        ((SAVED / "libreoffice.ods").read_bytes(), "not as .ods", None),
        (b"<html><table>", "is not a workbook", None),
        (workbook(ROWS)[:-30], "is damaged or cut short", None),
        (edited(workbook(ROWS), b"</sheetData>", b""), "cannot be read as a workbook", None),
        (edited(workbook(ROWS), b"spreadsheetml/2006/main", b"other"), "cannot be read as a workbook", None),
        (edited(workbook(ROWS), b"<worksheet", b'<!DOCTYPE a [<!ENTITY x "y">]><worksheet'), "DOCTYPE", None),
    ],
    ids=range(14),
)
def test_a_doubtful_workbook_names_the_cause(tmp_path, data, cause, cure):
    assert cause in read(tmp_path, data, "format: xlsx")
    if cure:
        assert read(tmp_path, data, f"format: xlsx, {cure}") == MAPS


def test_a_workbook_is_not_read_as_csv(tmp_path):
    assert '"format: xlsx" reads a workbook' in read(tmp_path, workbook(ROWS), "format: csv")


def test_dates_from_a_mac_are_the_same_days(tmp_path):
    with xlsxwriter.Workbook(
        packed := io.BytesIO(), {"date_1904": True, "default_date_format": "d/m/yy"}
    ) as book:
        book.add_worksheet().write_column(0, 0, ["day", datetime.date(2027, 3, 1)])
    assert read(tmp_path, packed.getvalue(), "format: xlsx") == [{"day": "2027-03-01"}]


@pytest.mark.parametrize("seed", range(2))
def test_cells_survive_a_workbook(tmp_path, seed):
    rng = random.Random(seed)
    cells = [None, True, 0, -7, 2**40, 0.1, 1e-9, "_x0041_", "a\x01", *texts(seed, 60)]
    rows = [{"id": number, "a": rng.choice(cells), "b": rng.choice(cells)} for number in range(600)]
    assert (
        read(tmp_path, workbook([["id", "a", "b"], *(list(row.values()) for row in rows)]), "format: xlsx")
        == rows
    )
