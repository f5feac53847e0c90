"""`file-read` and `file-write`, and the formats that they take."""

import csv
import io
import random

import pytest

import flowless
from flowless.runtime.formats import inputs, lines
from flowless.runtime.formats.csv_rows import CsvRows
from flowless.runtime.formats.records import Layout
from tests.components.files.file_service import write
from tests.support.flows import problems_of


def read(folder, data, settings="format: csv", name="a.csv"):
    write(folder, f"{{type: file-read, connector: files, path: body, {settings}}}")
    (folder / "files" / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    result = flowless.load(folder).invoke("f", name)
    return result.error or result.body


PEOPLE = [{"id": "007", "name": "Zoë", "note": "a, b; c"}, {"id": "2", "name": "Li", "note": ""}]
CLEAN = 'id,name,note\n007,Zoë,"a, b; c"\n2,Li,\n'


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        CLEAN.rstrip("\n"),
        CLEAN.replace("\n", "\r\n") + "\x1a",
        CLEAN.replace("\n", "\r"),
        *(CLEAN.encode(codec) for codec in ("utf-8-sig", "utf-16", "utf-16-be")),
        "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("\n", ",,\n"),
        'id;name;note\n007;Zoë;"a, b; c"\n2;Li;\n',
        "id\tname\tnote\n007\tZoë\ta, b; c\n2\tLi\t\n",
        "sep=|\r\nid|name|note\n007|Zoë|a, b; c\n2|Li|\n",
        'id, name, note\n007, Zoë, "a, b; c"\n2, Li, \n',
        '"id ","name","note"\n"007","Zoë","a, b; c"\nid ,name,note\n"2","Li",""\n',
    ],
)
def test_csv_reads_alike_however_it_was_saved(tmp_path, data):
    assert read(tmp_path, data) == PEOPLE


@pytest.mark.parametrize(
    ("data", "cause", "cure"),
    [
        (CLEAN.encode("cp1252"), "a.csv:2: the text is not UTF-8", "charset: windows-1252"),
        ("Staff list\n\n" + CLEAN, 'if the header is line 3, set "skipLines" to 2', "skipLines: 2"),
        ("Staff list,,\n,,\n" + CLEAN, 'set "skipLines" to 2', "skipLines: 2"),
        (
            CLEAN.replace("note", "id"),
            'a.csv:1: 2 columns are named "id"',
            "skipLines: 1, columns: [id, name, note]",
        ),
        ("a,b;c\n1,2;3\n", "may be split by ',' or ';'", None),
        ("Sales, May\nid;sum\n1;2,5\n2;3,5\n", "may be split by ',' or ';'", None),
        ("Sales, May\nid;name;sum\n1;Al;2,5\n2;Bo;3\n", 'set "skipLines" to 1', None),
        ("1,2\n3,4\n", "holds only numbers", None),
        (CLEAN + "The end\n", "a.csv:4: the row has 1 cells, and there are 3 columns", None),
        (CLEAN + "Total: 2\n", "a.csv:4: the row seems to hold totals", "totalsRow: skip"),
        (CLEAN + "TOTAL,2,9.50\n,,\n", "a.csv:4: the row seems to hold totals", "totalsRow: skip"),
        (
            CLEAN.replace("2,Li", ",Subtotal,1\n2,Li"),
            "a.csv:3: the row seems to hold totals",
            "totalsRow: skip",
        ),
        ("Staff list,2027-01-02,\n" + CLEAN, 'set "skipLines" to 1', "skipLines: 1"),
        ("Staff list,2027-01-02\n" + CLEAN, 'set "skipLines" to 1', "skipLines: 1"),
        ("Report:,Q1,,,\nsku,name,qty,note,alt\nA,x,1,,\nB,y,2,,\nC,z,3,,\n", 'set "skipLines" to 1', None),
        ("Sales,May,\nregion,2026,2027\nNorth,1,2\n", 'set "skipLines" to 1', None),
        ("Report:,Q1\nBy:,Al\nsku,name,qty\nA,x,\n", 'set "skipLines" to 2', None),
        ("Stock,Depot A\nsku,qty\nA,1\nB,2\n", 'if the header is line 2, set "skipLines" to 1', None),
        ("Stock,2027-01-02\nsku,name\nA,x\n", 'if the header is line 2, set "skipLines" to 1', None),
        (
            CLEAN.replace("note\n", "note\n(no.),,\n"),
            'if it holds units, list "columns" and set "skipLines" to 2',
            "skipLines: 2, columns: [id, name, note]",
        ),
        (CLEAN + '3,"Bo,\n4,Al,\n', "a.csv:4: a quote that opens in this row is never closed", None),
        (CLEAN + '3,"Bo" B,\n', "a.csv:4: text follows a closing quote", None),
        (b"PK\x03\x04....", "a.csv is damaged or cut short", None),
    ],
)
def test_a_doubtful_csv_names_the_cause(tmp_path, data, cause, cure):
    assert cause in read(tmp_path, data)
    if cure:
        assert read(tmp_path, data, f"format: csv, {cure}") == PEOPLE


@pytest.mark.parametrize(
    "data",
    [
        ",name,city\nr1,Al,Rome\nr2,Bo,Oslo\n",
        "name,city,team,\nAl,Rome,red,1\nBo,Oslo,red,2\n",
        *(f"name,score\nAl,{odd}\nBo,2\nCy,3\n" for odd in ("n/a", "", "-", "#DIV/0!", "about 5", "<5")),
        "sku,qty\nA12,1\n1001,2\n1002,3\n",
        "company,sales\nTotal,5\nShell,6\n",
        "id,company,sales\n1,Shell,6\n2,Total,5\n",
        "company,country\nShell,UK\nTotal,France\n",
        "sku,2027-01-02\nA,1\nB,2\n",
    ],
)
def test_data_is_not_taken_for_a_header_units_or_totals(tmp_path, data):
    assert len(read(tmp_path, data)) == data.count("\n") - 1


def test_a_row_of_totals_can_be_kept(tmp_path):
    rows = read(tmp_path, "name,qty\nAl,2\nTotal,2\n", "format: csv, totalsRow: keep")
    assert rows[-1] == {"name": "Total", "qty": "2"}


def test_other_formats(tmp_path):
    text = '\ufeff{"id": 9007199254740993}\r\n\r\n"a\u2028b"'
    assert read(tmp_path, text, "format: jsonl") == [{"id": 9007199254740993}, "a\u2028b"]
    assert read(tmp_path, " a \r\n\nb", "format: lines") == [" a ", "b"]
    assert "a.csv:2: the line is not JSON" in read(tmp_path, "1\n{x}", "format: jsonl")
    assert "this JSON spans lines" in read(tmp_path, "[\n 1\n]", "format: jsonl")
    assert read(tmp_path, '{"a": "ü"}'.encode("utf-16"), "", "a.JSON") == {"a": "ü"}
    assert read(tmp_path, "\ufeffa\r\n", "") == {
        "contentType": "text/csv",
        "rawData": "a\r\n",
        "encoding": "utf-8-sig",
    }
    assert "has 4 bytes, and maxBytes is 3" in read(tmp_path, "abcd", "maxBytes: 3")
    assert "4,194,304 characters or more" in read(tmp_path, "x" * 5_000_000, "format: lines")


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_reading_can_resume_after_any_row(monkeypatch, codec):
    monkeypatch.setattr(inputs, "CHUNK_BYTES", 37)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 11)
    rng = random.Random(codec)
    rows = [
        {key: "x" + "".join(rng.choices('a,;"\r\n 漢😀', k=rng.randrange(9))) for key in "abc"}
        for _ in range(40)
    ]
    writer = csv.DictWriter(text := io.StringIO(), "abc", delimiter=rng.choice(",;\t"))
    writer.writeheader()
    writer.writerows(rows)
    data, found, place = text.getvalue().encode(codec), [], None
    for _ in rows:
        reader = CsvRows(inputs.Input.of("a.csv", data, 0), Layout(reader=CsvRows, charset=codec))
        reader.seek(*(place or (reader.offset, reader.line)))
        found.append(next(iter(reader))[1])
        place = reader.offset, reader.line
    assert (found, reader.offset) == (rows, len(data))


def test_binary_files_are_copied_exactly(tmp_path):
    blocks = """{type: file-read, connector: files, path: body}, {type: file-write, connector: files, path: '"x/y/copy"'}"""
    write(tmp_path, blocks)
    (tmp_path / "files/a.bin").write_bytes(bytes(range(256)))
    assert flowless.load(tmp_path).invoke("f", "./a.bin").error is None
    assert [path.read_bytes() for path in (tmp_path / "files/x/y").iterdir()] == [bytes(range(256))]


@pytest.mark.parametrize("block", ["file-read", "file-write"])
def test_no_path_leaves_the_root(tmp_path, block):
    write(tmp_path, f"{{type: {block}, connector: files, path: body}}", **{"files-secret/a.txt": "kept"})
    (tmp_path / "files/link").symlink_to(tmp_path / "files-secret")
    service, secret = flowless.load(tmp_path), tmp_path / "files-secret/a.txt"
    for path in ("../files-secret/a.txt", "a/../../files-secret/a.txt", str(secret), "link/a.txt"):
        assert "escapes the connector root" in service.invoke("f", path).error
    for path in ("", ".", "a/", "a//b", "..\\files-secret\\a.txt", "a\0"):
        assert "does not name a file" in service.invoke("f", path).error
    assert secret.read_text() == "kept"


@pytest.mark.parametrize(
    ("pattern", "path", "refused"),
    [
        ("**", '"out/" + vars.filePath', True),
        ("in/*.csv", "vars.filePath", True),
        ("in/*.csv", '"./in/a.CSV"', True),
        ("in/**", '"in/done/" + vars.filePath', True),
        ("in/*.csv", 'body.x ? "out/a" : "in/a.csv"', True),
        ("in/*.csv", '"out/" + vars.filePath', False),
        ("in/*.csv", 'vars.filePath + ".json"', False),
        ("*.csv", '"done/" + vars.filePath', False),
        ("in/*.csv", '"in/summary.json"', False),
    ],
)
def test_a_flow_may_not_write_where_it_watches(tmp_path, pattern, path, refused):
    write(tmp_path, f"{{type: file-write, connector: files, path: '{path}'}}", f"pattern: '{pattern}'")
    if refused:
        assert "would read what it writes" in problems_of(tmp_path)[0]
    else:
        assert flowless.load(tmp_path).flows == ["f"]


@pytest.mark.parametrize(
    ("path", "reason"),
    [("in", "it is a folder"), ("in/a/b", "needs a folder"), ("in/a/b/c", "needs a folder")],
)
def test_a_write_that_a_folder_cannot_take_says_why(tmp_path, path, reason):
    folder = write(tmp_path, "{type: file-write, connector: files, path: body}", **{"files/in/a": ""})
    error = flowless.load(folder).invoke("f", path).error
    assert f'"{path}" cannot be written: ' in error and reason in error and str(tmp_path) not in error
    assert sorted(each.name for each in (tmp_path / "files").rglob("*")) == ["a", "in"]


def test_totals_row_needs_csv(tmp_path):
    write(tmp_path, "{type: file-read, connector: files, path: body, format: lines, totalsRow: skip}")
    assert '"totalsRow" needs format: csv' in str(problems_of(tmp_path))
