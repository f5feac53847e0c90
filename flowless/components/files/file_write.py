from __future__ import annotations

from binascii import a2b_base64

from flowless.components.files.connector import Files
from flowless.plugin import ContentExpr, FlowError, Message, Setting, Step, TextExpr, block, to_text
from flowless.plugin.content import BINARY, JSON, content_type_of, find, outgoing
from flowless.plugin.formats import encode, pack, unpacked_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal

_TSV = "text/tab-separated-values"
MEDIA_TYPES = {
    "csv": "text/csv",
    "json": JSON,
    "jsonl": "application/x-ndjson",
    "lines": "text/plain",
    "text": "text/plain",
    "xml": "application/xml",
}
_FORMATS = {
    "text/csv": "csv",
    _TSV: "csv",
    "application/x-ndjson": "jsonl",
    "application/xml": "xml",
    "text/xml": "xml",
}


def format_of(content_type: str) -> str:
    """In which a list or a map is written for this type. Empty for JSON."""
    return _FORMATS.get(content_type.partition(";")[0].strip().lower(), "")


@block("file-write", plan="flowless.components.files.plan:plan_write", network=True)
def file_write(
    connector: Files,
    path: TextExpr,
    content: ContentExpr | None = None,
    content_type: str = "",
    format: Annotated[
        Literal["json", "text", "bytes", "lines", "csv", "jsonl", "xml"] | None, Setting(fixed=True)
    ] = None,
    charset: Annotated[str, Setting(fixed=True)] = "",
    delimiter: Annotated[str, Setting(fixed=True, least=1, most=1)] = "",
    columns: Annotated[list[str] | None, Setting(fixed=True, least=1)] = None,
    encoding: Annotated[Literal["text", "base64"], Setting(fixed=True)] = "text",
    result_var: str = "",
    built: Annotated[Any, Setting(planned=True)] = None,
    writers: Annotated[Any, Setting(planned=True)] = None,
) -> Step:
    """Write a file, in place of any at that path. The message passes through.

    connector: A `file` connector.
    path: The file's path from the connector's root, which it cannot leave. If it ends with `.gz` or `.zip`,
        the file is compressed.
    content: A string is written as text, bytes and raw content as they are, and any other value in the
        `format`. The default is the body. Data that it joins into text is escaped for the file's type.
    contentType: The object's media type in S3. The default comes from the content, or the file's name.
    format: How a list or a map is written. By default, that is `csv`, `jsonl` or `xml` if the file's type
        says so, and else `json`. `bytes` takes only bytes and raw content, and never compresses them.
    charset: The charset of text. The default is UTF-8, and a character that the charset lacks fails the
        block. Excel needs `utf-8-sig`, which adds a byte order mark, to show the accents in a CSV file.
    delimiter: The character between the cells of CSV. The default is a comma, or a tab in a `.tsv` file.
    columns: The keys that CSV has, in their order. The default is all of them.
    encoding: With `base64`, the content is text in base64, and the file gets the bytes that it stands for.
    resultVar: A variable that gets `{path, bytes}`: where the file is, and its size.
    """

    def text_of(value: Any, kind: str) -> tuple[str, str]:
        """With its type."""
        if isinstance(value, str):
            return to_text(value), kind or "text/plain"
        chosen = format or (format_of(kind) if isinstance(value, list | dict) else "")
        if chosen not in writers:
            return to_text(value), kind if format else JSON
        if chosen == "csv":
            return writers["csv"](value, delimiter or ("\t" if kind.startswith(_TSV) else ","), columns), kind
        if chosen == "xml":
            return (
                f'<?xml version="1.0" encoding="{label.upper() or "UTF-8"}"?>\n{writers["xml"](value)}\n',
                kind,
            )
        return writers[chosen](value), kind

    label = charset.lower().removesuffix("-sig")

    def run(message: Message) -> None:
        name = connector.checked(path(message))
        inner = name if format == "bytes" or encoding == "base64" else unpacked_name(name)
        named_type = content_type_of(inner)
        if format in MEDIA_TYPES and format not in ("text", format_of(named_type)):
            named_type = MEDIA_TYPES[format]
        kind = content_type if content_type and inner == name else named_type
        value = built(message, kind) if built else content(message) if content else message.body
        if encoding == "base64":
            value = _decoded(message, value)
        if sent := outgoing(message, value):
            data, own_type = sent[0], sent[1] or named_type
        elif format == "bytes":
            raise FlowError('"format: bytes" needs bytes or raw content; base64.decode() gives bytes')
        else:
            text, own_type = text_of(value, kind)
            data, own_type = encode(text, charset), f"{own_type}; charset={label}" if label else own_type
        if inner != name:
            entry = inner.rpartition("/")[2]
            entry += f".{format}" if "." not in entry and format in ("csv", "json", "jsonl", "xml") else ""
            data, own_type = pack(name, data, entry), content_type_of(name)
        connector.store.write(name, data, content_type or own_type or BINARY)
        if result_var:
            message.vars[result_var] = {"path": name, "bytes": len(data)}

    return run


def _decoded(message: Message, value: Any) -> Any:
    found = find(message, value)
    if isinstance(found, bytes) or (found and found.get("encoding") == "base64"):
        # Binary content only shows as base64, and is written as its bytes anyway.
        return value
    text = found["rawData"] if found else value
    if not isinstance(text, str):
        raise FlowError('"encoding: base64" needs content that is text')
    try:
        return a2b_base64("".join(text.split()), strict_mode=True)
    except ValueError as error:
        raise FlowError(f"the content is not base64: {error}") from None
