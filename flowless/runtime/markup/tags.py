"""What HTML and XML share: where in a document the text so far has ended."""

from __future__ import annotations

import re
from functools import lru_cache

from flowless.runtime.markup.pieces import HTML, Piece, Unwritable

CONTENT, TAG_NAME, TAG, ATTRIBUTE, COMMENT, CDATA, SCRIPT, STYLE = range(8)

Spot = tuple[int, str, str, str]
"""One of those, the tag's name, and in an attribute its name and its quote."""
START: Spot = (CONTENT, "", "", "")

_OPENING = re.compile(r"<(?:(!--)|(!\[CDATA\[)|([/?!]?[^\W\d][^\s/>]*)|/?\Z)")
_IN_TAG = re.compile(r""">|([^\s=>/]*)\s*=\s*(["']?)""")
_ENDINGS = {
    COMMENT: re.compile("-->"),
    CDATA: re.compile(r"\]\]>"),
    SCRIPT: re.compile(r"(?i)(?=</script)"),
    STYLE: re.compile(r"(?i)(?=</style)"),
}
_UNQUOTED_END = re.compile(r"(?=[\s>])")
_OWN_SYNTAX = {"script": SCRIPT, "style": STYLE}
_NEEDS_ESCAPE = re.compile("[&<>\"'\r]").search
_LONGEST_CACHED = 20_000


def advance(spot: Spot, text: str, is_html: bool) -> tuple[Spot, int]:
    """The spot after this markup, and where in the text that began, or -1 if it began earlier."""
    return (_cached if len(text) <= _LONGEST_CACHED else _advance)(spot, text, is_html)


def _advance(spot: Spot, text: str, is_html: bool) -> tuple[Spot, int]:
    position, began = 0, -1
    while position < len(text) and (step := _step(spot, text, position, is_html)):
        spot, position = step
        began = position
    return spot, began


_cached = lru_cache(maxsize=512)(_advance)


def _step(spot: Spot, text: str, position: int, is_html: bool) -> tuple[Spot, int] | None:
    place, tag, _, quote = spot
    if place == CONTENT:
        if not (match := _OPENING.search(text, position)):
            return None
        if match[1] or (match[2] and not is_html):
            return (COMMENT if match[1] else CDATA, "", "", ""), match.end()
        place = TAG_NAME if match.end() == len(text) else TAG
        return (place, (match[3] or "").lower(), "", ""), match.end()
    if place == TAG_NAME:
        return (TAG, tag, "", ""), position
    if place == TAG:
        if not (match := _IN_TAG.search(text, position)):
            return None
        if match[0] == ">":
            return (_OWN_SYNTAX.get(tag, CONTENT) if is_html else CONTENT, "", "", ""), match.end()
        return (ATTRIBUTE, tag, match[1].lower(), match[2]), match.end()
    if place == ATTRIBUTE:
        match = (re.compile(quote) if quote else _UNQUOTED_END).search(text, position)
        return match and ((TAG, tag, "", ""), match.end())
    match = _ENDINGS[place].search(text, position)
    return match and (START, match.end())


def unescaped(piece: Piece) -> str:
    """The text that `htmlEscape` was given, so that it is escaped only once."""
    if piece.kind != HTML:
        return piece.text
    text = piece.text
    for entity, character in (("&lt;", "<"), ("&gt;", ">"), ("&quot;", '"'), ("&#x27;", "'"), ("&amp;", "&")):
        text = text.replace(entity, character)
    return text


def escape(text: str, also: str = "") -> str:
    """Parsers turn a carriage return into a line feed, so that is escaped too, like those in `also`."""
    if not (also or _NEEDS_ESCAPE(text)):
        return text
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = text.replace('"', "&quot;").replace("'", "&#x27;").replace("\r", "&#13;")
    for character in also:
        text = text.replace(character, f"&#{ord(character)};")
    return text


def checked_name(text: str, pattern: str) -> str:
    if not re.fullmatch(pattern, text):
        raise Unwritable("data inside a tag must be a plain name; put it in an attribute's quotes")
    return text
