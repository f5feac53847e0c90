"""Writes a value as XML: the reverse of `xml_values`."""

from __future__ import annotations

import re
from pyexpat import ExpatError, ParserCreate

from flowless.runtime.markup.pieces import Unwritable
from flowless.runtime.values import to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FORBIDDEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NEEDS_ESCAPE = re.compile('[&<>"\t\n\r]').search
_IN_TEXT = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
_IN_ATTRIBUTE = {**_IN_TEXT, **str.maketrans({'"': "&quot;", "\t": "&#9;", "\n": "&#10;"})}
_MAX_DEPTH = 256


def write_xml(value: Any) -> str:
    """One element, without a declaration. Raises Unwritable."""
    if type(value) is not dict or len(value) != 1:
        raise Unwritable('XML is written from a map with one key, the root, such as {"order": {…}}')
    [(name, content)] = value.items()
    if type(content) is list:
        if len(content) != 1:
            raise Unwritable(f'XML has one root, so the list "{name}" needs a map around it')
        content = content[0]
    writer = _Writer()
    writer.add(name, content, frozenset({"xml", "xmlns"}), 0)
    text = "".join(writer.written)
    if forbidden := _FORBIDDEN.search(text):
        raise Unwritable(f"XML cannot hold the character U+{ord(forbidden[0]):04X}")
    return text


class _Writer:
    def __init__(self) -> None:
        self.written: list[str] = []
        self._plain_names: set[str] = set()

    def add(self, name: str, value: Any, prefixes: frozenset[str], depth: int) -> None:
        written = self.written
        if type(value) is not dict:
            if name not in self._plain_names:
                self._check(name, prefixes)
            text = _escaped(value, _IN_TEXT, name)
            written.append(f"<{name}>{text}</{name}>" if text else f"<{name}/>")
            return
        if depth > _MAX_DEPTH:
            raise Unwritable("the value is nested too deeply for XML")
        attributes = [key for key in value if key[:1] == "@" and value[key] is not None]
        if declared := [key[7:] for key in attributes if key.startswith("@xmlns:")]:
            prefixes = prefixes.union(declared)
        if name not in self._plain_names:
            self._check(name, prefixes)
        start = f"<{name}"
        for key in attributes:
            if key[1:] not in self._plain_names:
                self._check(key[1:], prefixes)
            start += f' {key[1:]}="{_escaped(value[key], _IN_ATTRIBUTE, key)}"'
        written.append(f"{start}>")
        count = len(written)
        for key, child in value.items():
            if key == "#text":
                written.append(_escaped(child, _IN_TEXT, key))
            elif key[:1] != "@":
                for item in child if type(child) is list else (child,):
                    self.add(key, item, prefixes, depth + 1)
        if len(written) == count:
            written[-1] = f"{start}/>"
        else:
            written.append(f"</{name}>")

    def _check(self, name: str, prefixes: frozenset[str]) -> None:
        """A key can be data, so it must be a name and nothing more."""
        prefix, colon, local = name.rpartition(":")
        for part in (prefix, local) if colon else (local,):
            if part not in self._plain_names and not _is_name(part):
                raise Unwritable(f"{name[:60]!r} cannot be the name of an XML element or attribute")
            self._plain_names.add(part)
        if colon and prefix not in prefixes:
            raise Unwritable(f'"{name}" needs "@xmlns:{prefix}" on its element or on one around it')


def _is_name(text: str) -> bool:
    if text.isascii():
        return bool(re.fullmatch(r"[A-Za-z_][\w.-]*", text))
    try:
        return not re.search(r"[^\w.\-\x80-\uffff]", text) and bool(ParserCreate().Parse(f"<{text}/>", True))
    except (ExpatError, UnicodeError):
        return False


def _escaped(value: Any, escapes: dict[int, str], name: str) -> str:
    if type(value) is str:
        return value.translate(escapes) if _NEEDS_ESCAPE(value) else value
    if type(value) in (list, dict):
        raise Unwritable(f'"{name}" holds a list or a map where XML takes only text')
    if isinstance(value, float) and "e" in repr(value).lower() and 1e-30 < abs(value) < 1e30:
        # XML Schema's decimal has no exponent.
        from decimal import Decimal

        return format(Decimal(repr(value)), "f")
    return "" if value is None else to_text(value)
