"""gzip and zip files, and the limits on what expands or nests."""

import gzip
import io
import random
import subprocess
import sys
import tarfile
import zipfile
import zlib

import pytest

from flowless.runtime.errors import FlowError
from flowless.runtime.formats.csv_rows import CsvRows
from flowless.runtime.formats.inflating import Overflow, inflate
from flowless.runtime.formats.reading import Decoder
from flowless.runtime.formats.records import Layout
from flowless.runtime.formats.xlsx_rows import XlsxRows
from flowless.runtime.formats.xml_records import XmlRecords
from tests.runtime.formats.samples import SAVED, read, unzipped, workbook, zipped
from tests.support.flows import write_service

TEXT = "id,name\n1,Zoë\n2,Li\n".encode()
ROWS = [{"id": "1", "name": "Zoë"}, {"id": "2", "name": "Li"}]


def tarred(data):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        info = tarfile.TarInfo("a.csv")
        info.size = len(data)
        archive.addfile(info, io.BytesIO(data))
    return packed.getvalue()


def encrypted(data):
    at = data.index(b"PK\x01\x02") + 8
    return data[:at] + b"\x01" + data[at + 1 :]


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(TEXT),
        gzip.compress(TEXT[:11]) + gzip.compress(TEXT[11:]) + bytes(20),
        gzip.compress(TEXT.decode().encode("utf-16")),
        zipped({"a.csv": TEXT}, zipfile.ZIP_STORED),
        zipped(
            {
                "in/": "",
                "in/a.csv": TEXT,
                "__MACOSX/in/._a.csv": "\0",
                "in/.DS_Store": "\0",
                "Thumbs.db": "\0",
            }
        ),
        zipped({"1.csv": "id,name\n1,Zoë", "2.CSV": "name;id\nLi;2", "3.csv": ""}),
    ],
    ids=range(6),
)
def test_an_archive_gives_its_rows(tmp_path, data):
    assert read(tmp_path, data, "format: csv") == ROWS


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gzip.compress(TEXT)[:-5], "a is damaged or cut short"),
        (zipped({"a.csv": TEXT}, zipfile.ZIP_STORED).replace(b"Li", b"Lu"), "a/a.csv is damaged"),
        (
            zipped({"a.csv": TEXT, "README.txt": "Hello"}),
            'several kinds of file (a.csv, README.txt); choose among them with "entries"',
        ),
        (zipped({}), "a has no entry"),
        (zipped({"a.zip": zipped({"a.csv": TEXT})}), "a/a.zip is a workbook or a zip, not text"),
        (zipped({"a.csv": TEXT}, zipfile.ZIP_BZIP2), "save the zip with Deflate"),
        (encrypted(zipped({"a.csv": TEXT})), "is encrypted"),
        (zipped({"in/a.csv": "a,b\n1\n"}), "a/in/a.csv:2: the row has 1 cells"),
        (tarred(TEXT), "is a tar archive"),
    ],
    ids=range(9),
)
def test_an_archive_that_cannot_be_read_names_the_cause(tmp_path, data, cause):
    assert cause in read(tmp_path, data, "format: csv")


def test_entries_are_chosen_by_a_pattern(tmp_path):
    data = (SAVED / "info-zip-streamed.zip").read_bytes()
    assert 'holds 2 documents; choose one with "entries"' in read(tmp_path, data, "format: xml")
    assert read(tmp_path, data, "format: xml, entries: 'A.*'") == {"order": {"@id": "1"}}
    assert len(read(tmp_path, data, "format: xml, recordPath: order, entries: 'orders/*'")) == 2
    assert 'no entry that matches "*.csv"; it holds orders/' in read(
        tmp_path, data, "format: csv, entries: '*.csv'"
    )


def test_only_a_format_opens_an_archive(tmp_path):
    data = gzip.compress(b'{"a": 1}')
    assert read(tmp_path, data, "format: json", "a.json.gz") == read(tmp_path, data, "", "a.json") == {"a": 1}
    assert read(tmp_path, data, "", "a.json.gz")["contentType"] == "application/gzip"


def test_each_content_encoding_is_undone():
    bare = zlib.compress(TEXT, wbits=-15)
    for data, coding in [
        (zlib.compress(TEXT), "deflate"),
        (bare, "Deflate"),
        (gzip.compress(bare), "deflate, gzip"),
        (TEXT, "identity"),
    ]:
        assert inflate(data, coding, 100) == TEXT
    with pytest.raises(Overflow):
        inflate(bare, "deflate", len(TEXT) - 1)
    with pytest.raises(ValueError, match='"br"'):
        inflate(TEXT, "br", 100)


@pytest.mark.parametrize("reader", [CsvRows, XmlRecords, XlsxRows])
def test_damage_anywhere_is_an_error_of_the_flow(reader):
    rng, decode = random.Random(1), Decoder(layout=Layout(reader=reader, record_path="b"), name="it")
    plain = {
        CsvRows: TEXT,
        XmlRecords: b'<a xmlns:p="u"><p:b c="1">x</p:b></a>',
        XlsxRows: workbook([["a"], [1]]),
    }[reader]
    forms = [plain, gzip.compress(plain, mtime=0), zipped({"a": plain})]
    refused = 0
    for _ in range(60 if reader is XlsxRows else 600):
        data = bytearray(rng.choice(forms))
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            decode(bytes(data))
        except FlowError:
            refused += 1
    assert refused > 20


UNDER_A_CAP = """
import resource, sys
import flowless
service = flowless.load(sys.argv[1])
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (150 << 20),) * 2)
for flow in service.flows:
    print(service.invoke(flow).error)
"""


@pytest.mark.slow
def test_input_past_a_limit_is_refused_under_a_cap_on_memory(tmp_path):
    megabyte, book = bytes(b"1" * (1 << 20)), unzipped(workbook([["a"], ["x" * 30_000]]))
    sheet, row = "xl/worksheets/sheet1.xml", b'<row><c t="s"><v>1</v></c></row>'

    def with_rows(rows):
        return zipped({**book, sheet: book[sheet].replace(b"</sheetData>", rows + b"</sheetData>")})

    cases = [
        ("json", gzip.compress(megabyte) * 4000, "expands to more than 33,554,432 bytes"),
        ("lines", gzip.compress(megabyte) * 20, "the line has 4,194,304 characters"),
        (
            "csv",
            gzip.compress(b"a,b\n") + gzip.compress(b'"\n",' * 250_000) * 20,
            "the row has 4,194,304 characters",
        ),
        ("csv", gzip.compress(b"a\n") + gzip.compress(b"x\n" * 500_000) * 4000, "expands to more than"),
        ("csv, maxBytes: 8000000", gzip.compress(b"a\n" + b"x\n" * 3_000_000), "more than 250,000 records"),
        ("csv", zipped({f"{n}.csv": megabyte for n in range(33)}), "expands to more than"),
        ("csv", zipped({f"{n}.csv": "" for n in range(10_001)}), "more entries than the limit"),
        ("xml", gzip.compress(b"<a>" * 5_000_000), "nested deeper"),
        ("xml, recordPath: b", gzip.compress(b"<a c='") + gzip.compress(megabyte) * 20, "a tag is longer"),
        ("xml, recordPath: b", gzip.compress(b"<b>") + gzip.compress(megabyte) * 20, "a tag is longer"),
        (
            "xml, recordPath: b",
            b"<a>" + b"".join(b"<n%d/>" % n for n in range(100_001)),
            "more different names",
        ),
        ("xlsx", with_rows(b"<row>" + b"<c/>" * 3_000_000 + b"</row>"), "has a row or a text of more than"),
        ("xlsx", with_rows(row * 50_000), "expands to more than"),
        ("xlsx", zipped({**book, "xl/styles.xml": b"<xf/>" * 1_000_000}), "more than 300,000 tags"),
    ]
    flows = ["connectors: [{name: files, type: file, settings: {root: .}}]", "flows:"]
    for number, (settings, data, _) in enumerate(cases):
        (tmp_path / str(number)).write_bytes(data)
        block = f"{{type: file-read, connector: files, path: '\"{number}\"', format: {settings}}}"
        flows.append(f"- {{name: f{number:02}, process: [{block}]}}")
    write_service(tmp_path, "\n".join(flows))
    done = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, tmp_path], capture_output=True, text=True, check=True
    )
    errors = done.stdout.splitlines()
    assert [cause if cause in error else error for (*_, cause), error in zip(cases, errors, strict=True)] == [
        cause for *_, cause in cases
    ]
