"""Python source, put together from fixed templates. A user's text enters only through `literal`.

Pieces are joined as text because writing out a whole `ast` tree takes longer than all the translating.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from keyword import iskeyword
from typing import NamedTuple

_HOLE = re.compile(r"\b([A-FTU]|rt\.\w+\.\w+)\b")
_ENCLOSED = (
    *(ast.Name, ast.Constant, ast.Call, ast.Subscript, ast.Attribute),
    *(ast.List, ast.Tuple, ast.Dict, ast.ListComp, ast.DictComp, ast.GeneratorExp),
)


class Code(NamedTuple):
    """A Python expression."""

    text: str
    is_loose: bool = False
    """Whether it needs brackets as an operand."""
    uses: frozenset[str] = frozenset()
    """What its module must provide: helpers, as `module.function`, and constants, by name."""

    @property
    def operand(self) -> str:
        return f"({self.text})" if self.is_loose else self.text

    @property
    def is_name(self) -> bool:
        return is_name(self.text)


def is_name(text: str) -> bool:
    return text.isidentifier() and not iskeyword(text)


def name(identifier: str) -> Code:
    if not is_name(identifier):
        raise ValueError(f"{identifier!r} cannot be a name in Python")
    return Code(identifier)


def literal(value: str | bytes | int | float | None) -> Code:
    # A cache would take -0.0 for 0.0.
    return _literal.__wrapped__(value) if isinstance(value, float) else _literal(value)


@lru_cache(maxsize=4096, typed=True)
def _literal(value: str | bytes | int | float | None) -> Code:
    text = ast.unparse(ast.Constant(value))
    return Code(text, text.startswith("-"))


@cache
def helper(path: str) -> Code:
    """A function of the runtime, as `module.function`, under a name that nothing else in a module has."""
    return Code("cel_" + path.replace(".", "_"), uses=frozenset([path]))


def fill(template: str, slots: Mapping[str, Code]) -> Code:
    """In the template, a capital letter is a slot, and `rt.module.function` is a helper."""
    text, holes, is_loose = _read(template)
    uses: frozenset[str] = frozenset()
    for hole, stands_alone, after in holes:
        code = slots.get(hole) or helper(hole.removeprefix("rt."))
        text += (code.text if stands_alone else code.operand) + after
        uses |= code.uses
    return Code(text, is_loose, uses)


@cache
def _read(template: str) -> tuple[str, list[tuple[str, bool, str]], bool]:
    """The first text; each hole, whether it is a whole item, and the text after it; whether it is loose."""
    pieces = _HOLE.split(template)
    holes = [
        (hole, before.endswith(("(", "[", ", ", ":= ", "lambda: ")) and after.startswith(tuple("),]")), after)
        for before, hole, after in zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False)
    ]
    return pieces[0], holes, not isinstance(ast.parse(template, mode="eval").body, _ENCLOSED)


def call(callee: Code, arguments: Iterable[Code], keywords: Mapping[str, Code] | None = None) -> Code:
    parts = list(arguments)
    texts = [part.text for part in parts]
    for keyword, value in (keywords or {}).items():
        parts.append(value)
        texts.append(f"{name(keyword).text}={value.text}")
    return _whole(f"{callee.operand}({', '.join(texts)})", [callee, *parts])


def list_of(items: list[Code]) -> Code:
    return _whole(f"[{', '.join([item.text for item in items])}]", items)


def tuple_of(items: list[Code]) -> Code:
    return _whole(f"({', '.join([item.text for item in items])}{',' * (len(items) == 1)})", items)


def dict_of(keys: list[Code], values: list[Code]) -> Code:
    entries = [f"{key.operand}: {value.text}" for key, value in zip(keys, values, strict=True)]
    return _whole(f"{{{', '.join(entries)}}}", keys + values)


def starred(items: Code) -> Code:
    """An item of a list that adds each of these."""
    return _whole(f"*{items.operand}", [items])


def any_of(tests: list[Code]) -> Code:
    return _whole(" or ".join([test.operand for test in tests]), tests, is_loose=True)


def all_of(tests: list[Code]) -> Code:
    return _whole(" and ".join([test.operand for test in tests]), tests, is_loose=True)


def _whole(text: str, parts: list[Code], is_loose: bool = False) -> Code:
    return Code(text, is_loose, frozenset().union(*[part.uses for part in parts]))
