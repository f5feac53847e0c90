"""Checks a `format` and the settings that go with it, and picks the codec that generated code passes in."""

from __future__ import annotations

import re
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pydantic.alias_generators import to_camel

from flowless.compiler.tree import Struct
from flowless.runtime.formats.charsets import codec_of
from flowless.runtime.formats.options import FormatOptions
from flowless.runtime.formats.reading import Decoder
from flowless.runtime.formats.records import Layout

if TYPE_CHECKING:
    from flowless.compiler.site import Site

# By name, so that a command loads only the libraries of the formats that the service has.
_READERS = {
    "whole": "documents.Whole",
    "bytes": "documents.Bytes",
    "text": "documents.Text",
    "json": "documents.Json",
    "form": "form_document.Form",
    "lines": "lines.Lines",
    "jsonl": "lines.JsonLines",
    "csv": "csv_rows.CsvRows",
    "xml": "xml_records.XmlDocument",
    "xml records": "xml_records.XmlRecords",
    "xlsx": "xlsx_rows.XlsxRows",
}
_TEXT = ("text", "json", "form", "lines", "csv", "jsonl", "xml")
_FORMATS_FOR = {
    "charset": ("whole", *_TEXT),
    "skip_lines": ("lines", "csv", "jsonl", "xlsx"),
    "delimiter": ("csv",),
    "quoting": ("csv",),
    "columns": ("csv", "xlsx"),
    "totals_row": ("csv", "xlsx"),
    "sheet": ("xlsx",),
    "record_path": ("xml",),
    "lists": ("xml",),
    "entries": (*_TEXT, "xlsx"),
}
_NAME = r"[^\W\d][\w.:-]*"


def plan_layout(site: Site, format: str, settings: Struct) -> Struct:
    """The `Layout` for a format, with those of the settings that say how it is written."""
    given = {
        name: value for name, value in settings.given.items() if name in _FORMATS_FOR and value is not None
    }
    check_format_settings(site, format, settings)
    if (charset := given.get("charset")) and not codec_of(charset):
        text = f'"{charset}" is not a charset that can be read; try windows-1252, shift_jis or utf-16'
        site.problems.add(settings.position("charset"), text)
    reader = _READERS["xml records" if format == "xml" and given.get("record_path") else format]
    module, _, name = reader.partition(".")
    found = getattr(import_module(f"flowless.runtime.formats.{module}"), name)
    return Struct(Layout, settings.node, {"reader": found, "format": format, **given})


def plan_decoder(site: Site, name: str) -> Struct | None:
    """The `Decoder` for the settings `format` and `formatOptions`. Its errors call the content `name`."""
    format, options = site.settings.format, site.settings.format_options
    # The decoder has them, so the function needs no class for them.
    if options:
        site.provide(format_options=None)
    if format not in _READERS:
        if options:
            site.problem('"formatOptions" needs a "format" that reads text or a workbook', "formatOptions")
        return None
    options = options or Struct(FormatOptions, site.settings.node)
    given = {"layout": plan_layout(site, format, options), "name": name, "max_bytes": options.max_bytes}
    return Struct(Decoder, options.node, given)


def plan_record_decoder(site: Site, name: str) -> None:
    """Give a source its `decoder`, unless plain JSON or text will do: a codec lengthens the start."""
    if site.settings.format not in ("json", "text") or site.settings.format_options:
        site.provide(decoder=plan_decoder(site, name))


def check_format_settings(site: Site, format: str, settings: Struct) -> None:
    def problem(name: str, text: str) -> None:
        site.problems.add(settings.position(to_camel(name)), f'"{to_camel(name)}" {text}')

    given: dict[str, Any] = settings.given
    for name, formats in _FORMATS_FOR.items():
        if name in given and format not in formats:
            problem(name, f"needs format: {' or '.join(formats)}")
    if given.get("delimiter") in ('"', "\n", "\r", " "):
        problem("delimiter", "cannot be a quote, a space or a line break")
    if len(set(columns := given.get("columns") or ())) < len(columns):
        problem("columns", "holds a name twice")
    if (path := given.get("record_path")) and not re.fullmatch(f"/?{_NAME}(/{_NAME})*", path):
        problem("record_path", "is the names of elements with / between them, such as orders/order")
    if not all(re.fullmatch(f"{_NAME}(/{_NAME})?", name) for name in given.get("lists") or ()):
        problem("lists", "holds the names of elements, such as line, or lines/line")
