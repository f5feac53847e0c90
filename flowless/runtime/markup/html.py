"""Data in HTML, where a script, a style and a link each have a syntax of their own."""

from __future__ import annotations

import re

from flowless.runtime.cel.results import json_value
from flowless.runtime.markup import tags, url
from flowless.runtime.markup.pieces import ENV, HTML, MARKUP, Piece, Unwritable, flattened
from flowless.runtime.values import from_json, to_json

_LINKS = {"href", "src", "action", "formaction", "poster", "cite", "data", "background", "xlink:href"}
_RUNS_CODE = re.compile(r"(?i)javascript:|vbscript:|data:(?!image/(?!svg))")
_SPACES = "\t\n\f "
_SCRIPT_TOKEN = re.compile(r"""\\.|["'`\n]|//|/\*|\*/""", re.S)
_SCRIPT_CLOSERS = {'"': '"', "'": "'", "`": "`", "//": "\n", "/*": "*/"}
_UNSAFE_IN_SCRIPT = re.compile("[^\\w ,.:@\x80-\u2027\u202a-\U0010ffff-]")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_UNSAFE_IN_STYLE = re.compile(r"[^\w #.,%-]")


def write_html(pieces: list[Piece]) -> str:
    written: list[str] = []
    spot, inner = tags.START, _Inner()
    parts = flattened(pieces)
    for index, piece in enumerate(parts):
        place, _, name, quote = spot
        if piece.kind in MARKUP:
            written.append(piece.text)
            spot, began = tags.advance(spot, piece.text, True)
            if spot[0] != tags.CONTENT:
                inner = inner if began < 0 else _Inner()
                inner.add_markup(piece.text[max(began, 0) :], spot)
        elif "\0" in piece.text:
            raise Unwritable("HTML cannot hold the character U+0000")
        elif place == tags.CONTENT:
            written.append(
                piece.text.replace("\r", "&#13;") if piece.kind == HTML else tags.escape(piece.text)
            )
        elif place == tags.ATTRIBUTE:
            text = inner.attribute(piece, name)
            if not (quote or inner.text) and _ends_value(parts, index + 1):
                text = f'"{tags.escape(text)}"'
            else:
                text = tags.escape(text, "" if quote else _SPACES + "=`")
            inner.text += piece.text
            written.append(text)
        elif place == tags.SCRIPT:
            written.append(inner.script(piece.text, piece))
        elif place == tags.STYLE:
            written.append(_style(piece.text))
        elif place == tags.COMMENT:
            written.append(tags.escape(tags.unescaped(piece), "-!"))
        else:
            # As in <h{{ level }}> and <input {{ flag }}>.
            pattern = r"[0-9]*" if place == tags.TAG_NAME else r"(?i)(?!on|href|src|style)[\w-]*"
            written.append(tags.checked_name(piece.text, pattern))
    return "".join(written)


def _ends_value(parts: list[Piece], start: int) -> bool:
    following = next((part for part in parts[start:] if part.text or not part.is_markup), None)
    return following is None or (following.is_markup and following.text[0] in f"{_SPACES}\r>")


class _Inner:
    """The attribute's value, or the script, so far."""

    def __init__(self) -> None:
        self.text = ""
        self._link_part = ""
        self._closer = ""
        """What ends the script's open string or comment."""

    def add_markup(self, text: str, spot: tags.Spot) -> None:
        if spot[0] == tags.ATTRIBUTE:
            self.text += text
            if text:
                self._link_part = url.QUERY if re.search("[?#]", self.text) else url.PATH
        if spot[0] == tags.SCRIPT or spot[2].startswith(("on", "href")):
            for token in _SCRIPT_TOKEN.findall(text):
                if not self._closer:
                    self._closer = _SCRIPT_CLOSERS.get(token, "")
                elif token == self._closer or (token == "\n" and self._closer in "'\""):
                    self._closer = ""

    def attribute(self, piece: Piece, name: str) -> str:
        text = tags.unescaped(piece)
        if name.startswith("on"):
            return self.script(text, piece)
        if name == "style":
            return _style(text)
        if name == "srcdoc":
            return tags.escape(text)
        return self._link(piece, text) if name in _LINKS else text

    def _link(self, piece: Piece, text: str) -> str:
        start = self.text[:20].lstrip().lower()
        if not self._link_part:
            # Browsers skip these characters in a scheme.
            if piece.kind != ENV and _RUNS_CODE.match(re.sub("[\0- ]", "", self.text + text)):
                raise Unwritable("a link from data is refused if it runs code, as javascript: does")
            return text
        if start.startswith("javascript:"):
            return self.script(text, piece)
        if start.startswith("data:") and re.fullmatch(r"[\w+/=]*", text):
            return text
        # Before any of these, a colon would end a scheme.
        is_first = piece.kind != ENV and not re.search("[/?#:]", self.text)
        return url.escaped(Piece(piece.kind, text, text), url.QUERY if is_first else self._link_part)

    def script(self, text: str, piece: Piece) -> str:
        """Every mark is escaped, so data runs no code even where a regular expression hides a quote."""
        if self._closer:
            return _in_script_string(text)
        value = text if piece.kind == HTML else json_value(piece.value)
        return _JSON_STRING.sub(lambda match: f'"{_in_script_string(from_json(match[0]))}"', to_json(value))


def _in_script_string(text: str) -> str:
    return _UNSAFE_IN_SCRIPT.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _style(text: str) -> str:
    return _UNSAFE_IN_STYLE.sub(lambda match: f"\\{ord(match[0]):x} ", text)
