"""The formats in which the whole input is one value."""

from __future__ import annotations

from flowless.runtime import content
from flowless.runtime.errors import FlowError
from flowless.runtime.formats.charsets import decode, text_content
from flowless.runtime.formats.inflating import GZIP, inflate
from flowless.runtime.formats.media_types import JSON, TEXT_TYPES, content_type_of
from flowless.runtime.formats.records import Records
from flowless.runtime.values import from_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


class Document(Records):
    is_document = True

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        if not self._offset:
            value = self.value()
            self._offset = self.file.size or 1
            yield 0, value

    def is_at_end(self) -> bool:
        return True

    def value(self) -> Any:
        raise NotImplementedError


class Text(Document):
    def value(self) -> Any:
        data = self.file.read_all()
        self.refuse_binary()
        return decode(self.file.name, data, self.charset)


class Json(Text):
    def value(self) -> Any:
        return _parse_json(self.file.name, super().value())


class Bytes(Document):
    is_raw, opens_archives = True, False

    def value(self) -> Any:
        file = self.file
        return content.from_bytes(
            file.content_type or content_type_of(file.name) or content.BINARY, file.read_all()
        )


class Whole(Document):
    """A `.json` file's value, and any other file as raw content."""

    is_raw, opens_archives = True, False

    def value(self) -> Any:
        name, data = self.file.name, self.file.read_all()
        content_type = content_type_of(name)
        is_text = content_type in TEXT_TYPES.values()
        if is_text and data.startswith(GZIP):
            # An object that is stored with a Content-Encoding keeps the name of its text.
            try:
                data = inflate(data, "gzip", self.file.max_bytes)
            except ValueError as error:
                raise FlowError(f"{name}: {error}") from None
        if content_type == JSON:
            self.is_raw = False
            return _parse_json(name, decode(name, data, self.charset))
        if is_text or (self.charset and not content_type):
            return text_content(name, content_type or "text/plain", data, self.charset)
        if not content_type and b"\0" not in data:
            try:
                return {"contentType": "text/plain", "rawData": data.decode()}
            except UnicodeDecodeError:
                pass
        return content.from_bytes(content_type or content.BINARY, data)


def _parse_json(name: str, text: str) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        raise FlowError(f"{name} is not JSON: {error}") from None
