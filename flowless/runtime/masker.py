"""Finds known secrets in text, in the shapes that errors give them."""

from __future__ import annotations

import json
import re
from binascii import b2a_base64
from functools import lru_cache

from flowless.runtime.credentials import MASK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

SHORTEST = 4
HEAD = 8
"""A text that was cut short is known by this many of its first characters."""
_ENDS = " \t\r\n\"'`…,;)]}<>"


class Masker:
    def __init__(self, parts: Iterable[tuple[str, bool]]) -> None:
        """Each text comes with whether it is opaque, and so is also masked where it was cut short."""
        self._forms: dict[str, dict[str, bool]] = {}
        """By their first characters, each with whether it is opaque."""
        for part, opaque in parts:
            for form in _forms(part):
                alike = self._forms.setdefault(form[:HEAD], {})
                alike[form] = opaque or alike.get(form, False)

    def __call__(self, text: str) -> str:
        heads = [head for head in self._forms if head in text]
        if not heads:
            return text
        kept, done = [], 0
        for start, end in sorted(span for head in heads for span in self._spans(head, text)):
            if start >= done:
                kept += [text[done:start], MASK]
            done = max(done, end)
        return "".join(kept) + text[done:]

    def _spans(self, head: str, text: str) -> Iterator[tuple[int, int]]:
        forms, start = self._forms[head], -1
        letters = "".join(forms)
        stretch = re.compile(f"[^{re.escape(''.join(end for end in _ENDS if end not in letters))}\0]*")
        while (start := text.find(head, start + 1)) >= 0:
            whole = max((form for form in forms if text.startswith(form, start)), key=len, default="")
            longest = max(
                (len(f) for f, opaque in forms.items() if opaque and f.startswith(whole)), default=0
            )
            # It may be a secret cut short. What follows goes whether it matches or not, or a caller
            # who is shown `vars.error` could guess a secret letter by letter.
            rest = stretch.match(text, start, start + longest) if longest > len(whole) else None
            if end := max(rest.end() - start if rest else 0, len(whole)):
                yield start, start + end
                # Of the heads inside this span the last reaches furthest. Trying all is quadratic.
                start = max(start, text.rfind(head, start, start + end) - 1)


masker_of = lru_cache(maxsize=4)(Masker)
"""A run's log lines share one, and so do the requests of one caller."""


def _forms(text: str) -> set[str]:
    data = text.encode(errors="replace")
    forms = {text, text.lower(), text.upper()}
    if not (text.isascii() and text.replace("-", "").replace("_", "").isalnum()):
        from urllib.parse import quote, quote_plus

        forms |= {quote(data), quote(data, safe=""), quote_plus(data), quote(data, safe="/:@!$&'()*+,;=")}
        forms |= {repr(text)[1:-1], repr(f'"{text}')[2:-1], repr(data)[2:-1]}
        # An error may quote JSON, and a log line quotes the error.
        for _ in range(2):
            forms |= {json.dumps(form, ensure_ascii=flag)[1:-1] for form in forms for flag in (True, False)}
    if len(data) > SHORTEST:
        forms.add(data.hex())
        # In a longer text, such as basic auth's, it can start at any of three offsets.
        for offset, mixed in enumerate((0, 2, 3)):
            encoded = b2a_base64(bytes(offset) + data).decode()[mixed : (offset + len(data)) * 4 // 3]
            forms |= {encoded, encoded.replace("+", "-").replace("/", "_")}
    return forms
