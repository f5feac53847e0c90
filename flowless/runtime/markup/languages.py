"""Which media types have their data escaped, and what does it."""

from __future__ import annotations

from flowless.runtime.markup.pieces import GROUP, Piece

CSV, FORM, HTML, JSON, XML = "csv", "form", "html", "json", "xml"

_SUBTYPES = {
    **dict.fromkeys(("csv", "tab-separated-values"), CSV),
    **dict.fromkeys(("html", "xhtml+xml"), HTML),
    **dict.fromkeys(("json", "ndjson", "jsonl", "jsonlines"), JSON),
    "www-form-urlencoded": FORM,
    "xml": XML,
}


def language_of(content_type: str) -> str:
    """Empty for a type in which nothing is escaped."""
    subtype = content_type.partition(";")[0].strip().lower().rpartition("/")[2].removeprefix("x-")
    if subtype.startswith("amz-json"):
        return JSON
    return _SUBTYPES.get(subtype) or _SUBTYPES.get(subtype.rpartition("+")[2], "")


def write(language: str, pieces: list[Piece]) -> str:
    """Raises Unwritable. A flow loads only the writers that it uses."""
    if language == HTML:
        from flowless.runtime.markup.html import write_html

        return write_html(pieces)
    if language == XML:
        from flowless.runtime.markup.xml import write_xml

        return write_xml(pieces)
    if language == JSON:
        from flowless.runtime.markup.json import write_json

        return write_json(pieces)
    if language == CSV:
        from flowless.runtime.markup.csv import write_csv

        return write_csv(pieces)
    if language == FORM:
        from flowless.runtime.markup.url import write_form

        return write_form(pieces)
    return "".join([write(each.language, each.value) if each.kind == GROUP else each.text for each in pieces])
