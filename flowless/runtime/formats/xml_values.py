"""XML as JSON values, built from expat's events. No entity is fetched or expanded."""

from __future__ import annotations

from pyexpat import ErrorString, ExpatError, ParserCreate

from flowless.runtime.formats.records import MAX_RECORD_CHARS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    Name = tuple[str, str, str]
    """Without its prefix, its namespace, and as it is written."""

MAX_DEPTH = 100
MAX_NAMES = 100_000
BLOCK_CHARS = 1 << 16

_SPACE = " \t\r\n"
_SEPARATOR = "\x01"
_SCHEMA_INSTANCE = "http://www.w3.org/2001/XMLSchema-instance"


class XmlError(ValueError):
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line}: {reason}")
        self.line = line
        self.reason = reason


class _Names(dict[str, "Name"]):
    """By the form in which expat gives them."""

    def __init__(self, mark: str) -> None:
        self._mark = mark
        self._namespaces: dict[str, str] = {}
        self.may_clash: set[str] = set()
        """The names that the document has in more than one namespace."""

    def __missing__(self, given: str) -> Name:
        if len(self) >= MAX_NAMES:
            raise XmlError(0, f"the XML has more different names than the limit of {MAX_NAMES:,}")
        namespace, local, *prefix = given.split(_SEPARATOR) if _SEPARATOR in given else ("", given)
        key = self._mark + local
        if self._namespaces.setdefault(key, namespace) != namespace:
            self.may_clash.add(key)
        name = self[given] = (key, namespace, self._mark + ":".join([*prefix, local]))
        return name

    def tell_apart(self, pairs: list[tuple[Name, Any]]) -> list[tuple[Name, Any]]:
        """Those that would clash keep their prefixes."""
        written: dict[str, dict[str, str]] = {}
        for (key, namespace, as_written), _ in pairs:
            written.setdefault(key, {}).setdefault(namespace, as_written)
        return [
            ((written[name[0]][name[1]], *name[1:]) if len(written[name[0]]) > 1 else name, value)
            for name, value in pairs
        ]


class XmlParser:
    """Takes text piece by piece, and adds to `found` the elements at a path, or else the document."""

    def __init__(self, lists: Sequence[str], record_path: str = "") -> None:
        self.found: list[tuple[int, int, Any]] = []
        """Each with its line and its offset."""
        self.skip_to = 0
        """Records that start before this offset are passed over."""
        self.stray = ""
        """At the end, if `record_path` seems wrong, the path of an element that the document does have."""
        self._lists = {name for name in lists if "/" not in name}
        self._lists_in: dict[str, list[str]] = {}
        for parent, _, name in (name.rpartition("/") for name in lists if "/" in name):
            self._lists_in.setdefault(parent, []).append(name)
        self._path = [step.rpartition(":")[2] for step in record_path.split("/") if step]
        self._is_anchored = record_path.startswith("/")
        self._open: list[str] = []
        """The elements around the records."""
        self._has_record = self._has_parent = self._has_sibling = False
        self._start: tuple[int, int] | None = None
        """Of the record that is being built."""
        self._fed = self._parsed = self._lines_skipped = 0
        self._elements, self._attributes = _Names(""), _Names("@")
        self._texts: list[str] = []
        parser = self._parser = ParserCreate("utf-8", _SEPARATOR)
        parser.namespace_prefixes = parser.buffer_text = parser.specified_attributes = True
        parser.EntityDeclHandler = lambda name, *_: self._refuse(f'the entity "{name}" is declared')
        parser.SkippedEntityHandler = lambda name, _: self._refuse(f'the entity "{name}" is used')
        self._enter, self._leave = self._builders()
        self._listen(is_building=False)

    def feed(self, text: str, is_last: bool) -> None:
        """Raises XmlError."""
        parser = self._parser
        if not self._fed:
            # Templates leave blank lines above the declaration.
            start = text.lstrip(f"{_SPACE}\ufeff")
            self._lines_skipped += text.count("\n", 0, len(text) - len(start))
            text = start
        data = text.encode(errors="replace")
        self._fed += len(data)
        try:
            parser.Parse(data, is_last)
        except ExpatError as error:
            reason = "it is cut short" if is_last and not data else ErrorString(error.code)
            where = f", at column {error.offset + 1}" if data else ""
            reason = f"this is not XML: {reason if self._fed else 'it is empty'}{where}"
            raise XmlError(error.lineno + self._lines_skipped, reason) from None
        except XmlError as error:
            raise XmlError(self._line(), error.reason) from None
        # Expat gives -1 while it waits for the rest of a long tag.
        self._parsed = max(self._parsed, parser.CurrentByteIndex)
        line, start_offset = self._start if self._start and self._path else (self._line(), self._parsed)
        if not is_last and self._fed - start_offset > MAX_RECORD_CHARS:
            raise XmlError(line, f"a record or a tag is longer than the limit of {MAX_RECORD_CHARS:,} bytes")
        if is_last and (self._has_record or (self._has_parent and not self._has_sibling)):
            self.stray = ""

    def _line(self) -> int:
        return self._parser.CurrentLineNumber + self._lines_skipped

    def _refuse(self, what: str) -> None:
        raise XmlError(0, f"{what}, and only XML's own five entities are read")

    def _listen(self, is_building: bool) -> None:
        parser = self._parser
        parser.StartElementHandler = self._enter if is_building else self._enter_outside
        parser.EndElementHandler = self._leave if is_building else self._leave_outside
        parser.CharacterDataHandler = self._texts.append if is_building else None

    def _is_at(self, path: Sequence[str]) -> bool:
        return (self._open if self._is_anchored else self._open[len(self._open) - len(path) :]) == path

    def _enter_outside(self, given: str, attributes: dict[str, str]) -> None:
        if not self._has_record:
            self._has_sibling |= self._path[1:] != [] and self._is_at(self._path[:-1])
        self._open.append(self._elements[given][0])
        if not self._path or self._is_at(self._path):
            self._has_record = True
            self._open.pop()
            if (offset := self._parser.CurrentByteIndex) < self.skip_to:
                self._pass_over()
            else:
                self._start = self._line(), offset
                self._listen(is_building=True)
                self._enter(given, attributes)
            return
        if len(self._open) > MAX_DEPTH:
            raise _too_deep()
        # Expat keeps each name, so these count against the limit too.
        for name in attributes:
            self._attributes[name]
        if not self._has_record and (len(self._open) > 1 or self._path[1:]):
            self.stray = max(
                self.stray, "/".join(self._open[:4]), key=lambda path: (path.count("/"), bool(path))
            )
        self._has_parent |= self._path[1:] != [] and self._is_at(self._path[:-1])

    def _leave_outside(self, given: str) -> None:
        self._open.pop()

    def _pass_over(self) -> None:
        depth = 1

        def enter(given: str, attributes: dict[str, str]) -> None:
            nonlocal depth
            depth += 1

        def leave(given: str) -> None:
            nonlocal depth
            depth -= 1
            if not depth:
                self._listen(is_building=False)

        self._parser.StartElementHandler, self._parser.EndElementHandler = enter, leave

    def _builders(self) -> tuple[Any, Any]:
        """Closures, since their variables are quicker to read than attributes."""
        texts, elements, lists_in, may_clash = (
            self._texts,
            self._elements,
            self._lists_in,
            self._elements.may_clash,
        )
        # Most elements have no children, so one goes on the stack only when its first child starts.
        stack: list[tuple[dict[str, str], list[tuple[Name, Any]], list[str]]] = []
        childless: dict[str, str] | None = None
        """The attributes of the open element, while it has no child."""
        siblings: list[tuple[Name, Any]] = []

        def enter(given: str, attributes: dict[str, str]) -> None:
            nonlocal childless, siblings
            if childless is not None:
                siblings = []
                stack.append((childless, siblings, []))
                if len(stack) >= MAX_DEPTH:
                    raise _too_deep()
            if texts:
                stack[-1][2].extend(texts)
                texts.clear()
            childless = attributes

        def leave(given: str) -> None:
            nonlocal childless, siblings
            name = elements[given]
            value: Any = "".join(texts)
            texts.clear()
            if childless is None:
                attributes, children, before = stack.pop()
                children = elements.tell_apart(children) if may_clash else children
                value = self._map(name[0], attributes, children, "".join(before) + value)
                siblings = stack[-1][1] if stack else []
            elif childless or (lists_in and name[0] in lists_in):
                value = self._map(name[0], childless, [], value)
            elif "\n" in value and not value.strip(_SPACE):
                value = ""
            childless = None
            if stack:
                siblings.append((name, value))
                return
            assert self._start
            self.found.append((*self._start, value if self._path else {name[0]: value}))
            self._start = None
            self._listen(is_building=False)

        return enter, leave

    def _map(self, name: str, attributes: dict[str, str], children: list[tuple[Name, Any]], text: str) -> Any:
        value: dict[str, Any] = {}
        if attributes:
            names = self._attributes
            pairs = [(names[given], each) for given, each in attributes.items()]
            value = {key[0]: each for key, each in (names.tell_apart(pairs) if names.may_clash else pairs)}
            if "@nil" in value and any(key[:2] == ("@nil", _SCHEMA_INSTANCE) for key, _ in pairs):
                # Other attributes of a nil element stay, unless they only give its type.
                if value["@nil"] in ("true", "1") and all(key[1] == _SCHEMA_INSTANCE for key, _ in pairs):
                    return None
                if len(pairs) == 1:
                    value = {}
                    if not children and name not in self._lists_in:
                        return text
        lists = self._lists
        for key in self._lists_in.get(name, ()):
            value[key] = []
        for (key, _, _), child in children:
            if key not in value:
                value[key] = (
                    [child] if key in lists or (":" in key and key.partition(":")[2] in lists) else child
                )
            elif type(value[key]) is list:
                value[key].append(child)
            else:
                value[key] = [value[key], child]
        if (stripped := text.strip(_SPACE)) or (text and not children and "\n" not in text):
            value["#text"] = stripped if children else text
        return value


def _too_deep() -> XmlError:
    return XmlError(0, f"the XML is nested deeper than the limit of {MAX_DEPTH}")


def parse_xml(text: str, lists: Sequence[str] = ()) -> Any:
    """Raises XmlError."""
    parser = XmlParser(lists)
    for start in range(0, len(text), BLOCK_CHARS):
        parser.feed(text[start : start + BLOCK_CHARS], False)
    parser.feed("", True)
    return parser.found[0][2]
