"""Time each codec against its library used directly, on the same data, and print a Markdown table.

Each side runs in a process of its own, which reports its CPU time and how far its memory grew. Readers stream
from a file, as the `file` source does. Both sides must give the same result.

    python -m bench.formats [--megabytes 1 100] [--only csv xml]
"""

import argparse
import csv
import gzip
import io
import json
import multiprocessing
import os
import random
import tempfile
import time
import zipfile
import zlib
from pathlib import Path
from xml.etree import ElementTree

import openpyxl
import xlsxwriter
import xmltodict

from bench.harness.report import heading, table, verdict
from flowless.components.files.reading import Reader
from flowless.runtime.formats.csv_rows import CsvRows
from flowless.runtime.formats.csv_writing import write_rows
from flowless.runtime.formats.inputs import MAX_WHOLE_BYTES
from flowless.runtime.formats.lines import JsonLines
from flowless.runtime.formats.records import Layout
from flowless.runtime.formats.writing import pack, write_json_lines
from flowless.runtime.formats.xlsx_rows import XlsxRows
from flowless.runtime.formats.xml_records import XmlRecords
from flowless.runtime.formats.xml_writing import write_xml

GOAL = 1.5
NAMES = ("Ada Lovelace", "Zoë Müller", "Smith, John", "Grace Hopper", "Li Wei", "Tom & Jo")
ROW_BYTES = {"csv": 80, "jsonl": 135, "xml": 170, "xlsx": 350}
"""Sizes are those of the text, which in a workbook is the sheet's XML."""


def rows_of(kind, megabytes):
    rng = random.Random(1)
    for number in range(int(megabytes * 1e6 / ROW_BYTES[kind])):
        yield {
            "id": number,
            "name": rng.choice(NAMES),
            "email": f"user{rng.randrange(10**6)}@example.com",
            "day": f"2027-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
            "qty": rng.randint(1, 99),
            "price": rng.randrange(10**4) + 0.25,
            "note": f"ref {rng.randbytes(6).hex()}",
        }


def make(path, kind, megabytes):
    rows = rows_of(kind, megabytes)
    if kind == "xlsx":
        with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, list(next(rows_of(kind, 1))))
            for number, row in enumerate(rows, 1):
                sheet.write_row(number, 0, list(row.values()))
        return
    data = {"csv": dict_writer, "jsonl": json_dumps, "xml": element_tree_text}[kind](list(rows)).encode()
    path.write_bytes(pack(path.name, data, "rows") if path.suffix in (".gz", ".zip") else data)


def by_flowless(reader, **settings):
    def read(path):
        with open(path, "rb") as file:
            version = {"path": path.name, "size": path.stat().st_size}
            layout = Layout(reader=reader, **settings)
            source = Reader(version, lambda at, n: os.pread(file.fileno(), n, at), layout, MAX_WHOLE_BYTES)
            source.check_archive()
            for records in source.parts({}):
                count, (_, last) = tally(records)
        return count, last

    return read


def tally(records):
    """How many there are, and the last."""
    count = last = None
    for count, last in enumerate(records, 1):  # noqa: B007
        pass
    return count, last


def dict_reader(path):
    openers = {
        ".csv": open,
        ".gz": gzip.open,
        ".zip": lambda path, mode: zipfile.Path(path, "rows").open(mode),
    }
    with io.TextIOWrapper(openers[path.suffix](path, "rb"), "utf-8", newline="") as file:
        return tally(csv.DictReader(file))


def json_loads(path):
    with open(path, encoding="utf-8") as file:
        return tally(map(json.loads, file))


def xmltodict_parse(path):
    seen = [0, None]

    def take(_, item):
        seen[:] = seen[0] + 1, item
        return True

    with open(path, "rb") as file:
        xmltodict.parse(file, item_depth=2, item_callback=take)
    return tuple(seen)


def iterparse(path):
    """For this one shape of record: no attributes, namespaces or nesting."""

    def records():
        events = ElementTree.iterparse(path, ("start", "end"))
        _, root = next(events)
        for event, element in events:
            if event == "end" and element.tag == "row":
                yield {child.tag: child.text for child in element}
                root.clear()

    return tally(records())


def read_only(path):
    rows = openpyxl.load_workbook(path, read_only=True, data_only=True).active.iter_rows(values_only=True)
    names = next(rows)
    return tally(dict(zip(names, row, strict=True)) for row in rows)


def dict_writer(rows):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def json_dumps(rows):
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode
    return "".join([f"{encode(row)}\n" for row in rows])


def element_tree_text(rows):
    root = ElementTree.Element("rows")
    for row in rows:
        element = ElementTree.SubElement(root, "row")
        for name, value in row.items():
            ElementTree.SubElement(element, name).text = str(value)
    return ElementTree.tostring(root, "unicode")


XML = by_flowless(XmlRecords, record_path="row")
READERS = [
    ("csv", by_flowless(CsvRows), "csv.DictReader", dict_reader),
    ("csv.gz", by_flowless(CsvRows), "gzip, csv.DictReader", dict_reader),
    ("csv.zip", by_flowless(CsvRows), "zipfile, csv.DictReader", dict_reader),
    ("jsonl", by_flowless(JsonLines), "json.loads", json_loads),
    ("xml", XML, "xmltodict, streaming", xmltodict_parse),
    ("xml", XML, "ElementTree.iterparse", iterparse),
    ("xlsx", by_flowless(XlsxRows), "openpyxl, read-only", read_only),
]
WRITERS = [
    ("csv", write_rows, "csv.DictWriter", dict_writer),
    ("jsonl", write_json_lines, "json.JSONEncoder", json_dumps),
    ("xml", lambda rows: write_xml({"rows": {"row": rows}}), "ElementTree.tostring", element_tree_text),
]


def megabytes_held(field):
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024


def apart(function, *arguments):
    """Its result, from a new process."""
    results = multiprocessing.get_context("fork").SimpleQueue()
    process = multiprocessing.get_context("fork").Process(target=lambda: results.put(function(*arguments)))
    process.start()
    process.join()
    assert process.exitcode == 0
    return results.get()


def measure(function, make_input, rounds):
    """The least CPU time, the growth of memory, and what stands for the result."""
    given, times = make_input(), []
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes_held("VmRSS")
    for _ in range(rounds):
        start = time.process_time()
        result = function(given)
        times.append(time.process_time() - start)
    growth = megabytes_held("VmHWM") - before
    return min(times), growth, zlib.crc32(result.encode()) if isinstance(result, str) else result


def compare(job, megabytes, own, library, peer, make_input):
    rounds = 7 if megabytes < 10 else 1
    ours, theirs = (apart(measure, function, make_input, rounds) for function in (own, peer))
    assert ours[2] == theirs[2], (job, ours[2], theirs[2])
    ratio = ours[0] / theirs[0]
    times = [ours[0] * 1000, theirs[0] * 1000, ratio, verdict(ratio <= GOAL)]
    return [job, f"{megabytes:g}", library, *times, round(ours[1]), round(theirs[1])]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=float, nargs="+", default=[1, 100])
    parser.add_argument("--only", nargs="+", choices=ROW_BYTES, default=list(ROW_BYTES))
    options = parser.parse_args()
    heading("Formats", f"CPU time and growth of resident memory. The goal is {GOAL}x at most.")
    results = []
    for size in options.megabytes:
        with tempfile.TemporaryDirectory() as folder:
            for ending, *sides in READERS:
                path, kind = Path(folder, f"rows.{ending}"), ending.partition(".")[0]
                if kind in options.only:
                    if not path.exists():
                        apart(make, path, kind, size)
                    results.append(compare(f"read {ending}", size, *sides, lambda path=path: path))
        for kind, *sides in WRITERS:
            if kind in options.only:
                results.append(
                    compare(
                        f"write {kind}", size, *sides, lambda kind=kind, size=size: list(rows_of(kind, size))
                    )
                )
    columns = [
        "Job",
        "MB",
        "Library",
        "flowless (ms)",
        "Library (ms)",
        "Ratio",
        "Goal",
        "flowless (MB)",
        "Library (MB)",
    ]
    table(columns, results)


if __name__ == "__main__":
    main()
