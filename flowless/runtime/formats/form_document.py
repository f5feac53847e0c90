"""The format `form`."""

from __future__ import annotations

from flowless.runtime.errors import FlowError
from flowless.runtime.formats.documents import Document
from flowless.runtime.formats.forms import read_form

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Form(Document):
    def value(self) -> Any:
        try:
            return read_form(self.file.read_all(), self.charset)
        except ValueError as error:
            raise FlowError(f"{self.file.name} is not a form: {error}") from None
