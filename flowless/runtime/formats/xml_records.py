"""Reads XML: a whole document, or the elements at a path, one by one."""

from __future__ import annotations

import codecs

from flowless.runtime.errors import FlowError
from flowless.runtime.formats.charsets import LENIENT, declared_charset, decode, encoding_of, undecodable
from flowless.runtime.formats.documents import Document
from flowless.runtime.formats.records import Records
from flowless.runtime.formats.xml_values import BLOCK_CHARS, XmlError, XmlParser, parse_xml

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from flowless.runtime.formats.inputs import Input
    from flowless.runtime.formats.records import Layout


class XmlDocument(Document):
    def value(self) -> Any:
        data = self.file.read_all()
        self.refuse_binary()
        text = decode(self.file.name, data, self.charset or declared_charset(data))
        try:
            return parse_xml(text, self.layout.lists)
        except XmlError as error:
            raise self.fault(error.line, error.reason) from None


class XmlRecords(Records):
    def __init__(self, file: Input, layout: Layout) -> None:
        super().__init__(file, layout)
        self.refuse_binary()
        self._parser = XmlParser(layout.lists, layout.record_path)
        self._found = self._parse()

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        self._parser.skip_to = self._offset
        for line, offset, record in self._found:
            if offset >= self._offset:
                self._offset, self.line = offset + 1, line
                yield line, record

    def key(self, line: int) -> str:
        # Many files are one long line.
        return f"{line}:{self._offset}"

    def _parse(self) -> Iterator[tuple[int, int, Any]]:
        file, parser = self.file, self._parser
        start = file.read(0, 1024)
        codec, position = encoding_of(start, self.charset or declared_charset(start))
        decoder, line = codecs.getincrementaldecoder(codec)(LENIENT), 1
        while True:
            data = file.read(position, BLOCK_CHARS)
            position += len(data)
            try:
                text = decoder.decode(data, not data)
            except UnicodeDecodeError as error:
                line += error.object[: error.start].count(b"\n")
                raise undecodable(f"{file.name}:{line}", codec) from None
            line += text.count("\n")
            try:
                parser.feed(text, not data)
            except XmlError as error:
                yield from parser.found
                raise self.fault(error.line, error.reason) from None
            yield from parser.found
            parser.found.clear()
            if not data:
                break
        if parser.stray:
            path = self.layout.record_path
            raise FlowError(f'{file.name} has no element at the recordPath "{path}"; it has "{parser.stray}"')
