"""Makes files in each format, and reads them as `file-read` does."""

import io
import zipfile
from pathlib import Path

import xlsxwriter

import flowless
from tests.components.files.file_service import write

SAVED = Path(__file__).parent / "saved"


def read(folder, data, settings, name="a"):
    """The body, or the error."""
    write(folder, f"{{type: file-read, connector: files, path: body, {settings}}}")
    (folder / "files" / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    with flowless.load(folder) as service:
        result = service.invoke("f", name)
    return result.error or result.body


def zipped(entries, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return packed.getvalue()


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def workbook(rows, *, at=(0, 0), **other_sheets):
    """XlsxWriter's files are made to equal Excel's own."""
    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(packed := io.BytesIO(), options) as book:
        for name, lines in {"Data": rows, **other_sheets}.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(lines, at[0]):
                sheet.write_row(number, at[1], row)
    return packed.getvalue()
