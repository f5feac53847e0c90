"""Marks what a block changed in a value."""

from __future__ import annotations

from difflib import SequenceMatcher
from typing import Any

from flowless.runtime.values import dumps

Line = tuple[bool, str]
"""Whether the other side lacks it, and its text."""

_MOST_MATCHED = 1500
"""Matching takes quadratic time, so a longer stretch is marked as a whole."""


def marked(before: Any, after: Any) -> tuple[list[Line], list[Line]]:
    """Each value as lines of JSON."""
    old, new = (dumps(it, indent=2, ensure_ascii=False, sort_keys=True).split("\n") for it in (before, after))
    # A member that gains a sibling gains a comma, and has not changed.
    a, b = ([line.removesuffix(",") for line in lines] for lines in (old, new))
    start = _alike(a, b)
    end = _alike(a[start:][::-1], b[start:][::-1])
    gone, come = (set(range(start, len(lines) - end)) for lines in (a, b))
    if max(len(gone), len(come)) <= _MOST_MATCHED:
        for i, j, size in SequenceMatcher(
            None, a[start : len(a) - end], b[start : len(b) - end]
        ).get_matching_blocks():
            gone -= set(range(start + i, start + i + size))
            come -= set(range(start + j, start + j + size))
    return [(i in gone, line) for i, line in enumerate(old)], [
        (j in come, line) for j, line in enumerate(new)
    ]


def _alike(a: list[str], b: list[str]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
